use super::{guard, Buffer, Text};
use crate::template::{Template, TemplateTraits};

#[no_mangle]
unsafe extern "C" fn tokenmill_template_new(
    source: Text,
    max_steps: u64,
    compiled: &mut *mut Template,
    traits: &mut TemplateTraits,
    out: &mut Buffer,
) -> bool {
    guard(out, || {
        let template = Template::new(source.as_str()?, max_steps)?;
        *traits = template.traits;
        *compiled = Box::into_raw(Box::new(template));
        Ok(Vec::new())
    })
}

#[no_mangle]
extern "C" fn tokenmill_template_free(_compiled: Option<Box<Template>>) {}

#[no_mangle]
unsafe extern "C" fn tokenmill_template_render(
    compiled: &Template,
    scopes: Text,
    out: &mut Buffer,
) -> bool {
    guard(out, || Ok(compiled.render(scopes.as_str()?)?.into_bytes()))
}
