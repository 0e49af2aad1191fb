use data_url::DataUrl;

use super::{guard, Buffer, Text};
use crate::picture;

#[no_mangle]
unsafe extern "C" fn tokenmill_image_decode(
    file: Text,
    max_pixels: u64,
    width: &mut u32,
    height: &mut u32,
    out: &mut Buffer,
) -> bool {
    guard(out, || {
        let image = picture::decode(file.as_bytes(), max_pixels)?;
        (*width, *height) = image.dimensions();
        Ok(image.into_raw())
    })
}

#[no_mangle]
unsafe extern "C" fn tokenmill_data_url_decode(url: Text, out: &mut Buffer) -> bool {
    guard(out, || Ok(DataUrl::process(url.as_str()?)?.decode_to_vec()?.0))
}
