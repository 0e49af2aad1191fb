// The module tokenmill._native, which tokenmill/_native.pyi describes.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "checkpoint/hub/model_source.h"
#include "engine/engine_loop.h"
#include "frontend/loading.h"
#include "frontend/prompter.h"
#include "native/arguments.h"
#include "native/model.h"

namespace tokenmill::python {
namespace {

namespace nb = nanobind;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

// A message may quote a path or a file that is not UTF-8.
nb::object to_str(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

void translate_error(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const HostDismissed&) {
    PyErr_SetNone(PyExc_SystemExit);
  } catch (const EngineUnavailable& error) {
    PyErr_SetObject(PyExc_RuntimeError, to_str(error.what()).ptr());
  } catch (const Error& error) {
    PyErr_SetObject(PyExc_ValueError, to_str(error.what()).ptr());
  }
}

// For each position the chosen token and then the best, or None if it has no score.
nb::list list_logprobs(const std::vector<ScoredPosition>& positions) {
  const auto describe = [](const ScoredToken& token) {
    return nb::make_tuple(token.score.token, token.score.logprob, token.score.rank, token.text);
  };
  nb::list all;
  for (const ScoredPosition& position : positions) {
    nb::list tokens;
    tokens.append(describe(position.chosen));
    for (const ScoredToken& token : position.top) tokens.append(describe(token));
    all.append(position.has_score ? nb::object(tokens) : nb::none());
  }
  return all;
}

// A Python-made inbox would need the GIL to be destroyed, so Python holds only this handle.
struct InboxHandle {
  std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>();
};

void bind_updates(nb::module_& module) {
  nb::class_<ChoiceDelta>(module, "Delta")
      .def_ro("index", &ChoiceDelta::index)
      .def_ro("text", &ChoiceDelta::text)
      .def_ro("tokens", &ChoiceDelta::tokens)
      .def_ro("stop_reason", &ChoiceDelta::stop_reason)
      .def_prop_ro("finish_reason",
                   [](const ChoiceDelta& delta) -> std::optional<std::string> {
                     if (!delta.finish_reason) return std::nullopt;
                     return finish_reason_name(*delta.finish_reason);
                   })
      .def_prop_ro("cached_tokens",
                   [](const ChoiceDelta& delta) { return delta.usage.cached_tokens; })
      .def_prop_ro("logprobs",
                   [](const ChoiceDelta& delta) { return list_logprobs(delta.logprobs); })
      .def_prop_ro("prompt_logprobs",
                   [](const ChoiceDelta& delta) { return list_logprobs(delta.prompt_logprobs); });

  nb::class_<Update>(module, "Update")
      .def_ro("key", &Update::key)
      .def_ro("deltas", &Update::deltas)
      .def_ro("pooled", &Update::pooled)
      .def_ro("width", &Update::width)
      .def_ro("is_last", &Update::is_last)
      .def_ro("is_refusal", &Update::is_refusal)
      .def_prop_ro("error", [](const Update& update) {
        return update.error ? to_str(*update.error) : nb::none();
      });

  nb::class_<InboxHandle>(module, "Inbox")
      .def(nb::init<>())
      .def("fileno", [](const InboxHandle& handle) { return handle.inbox->descriptor(); })
      .def("take", [](InboxHandle& handle) { return handle.inbox->take(); });

  nb::class_<Ticket>(module, "Ticket")
      .def("abort", &Ticket::abort)
      .def_prop_ro("prompt", [](const Ticket& ticket) { return ticket.prompt().text; })
      .def_prop_ro("prompt_tokens", [](const Ticket& ticket) { return ticket.prompt().tokens; });
}

nb::dict default_sampling(const Description& model) {
  nb::dict values;
  values["temperature"] = model.default_sampling.temperature;
  values["top_p"] = model.default_sampling.top_p;
  values["top_k"] = model.default_sampling.top_k;
  values["min_p"] = model.default_sampling.min_p;
  values["repetition_penalty"] = model.default_sampling.repetition_penalty;
  if (model.default_max_tokens) values["max_tokens"] = *model.default_max_tokens;
  return values;
}

void bind_model(nb::module_& module) {
  nb::enum_<PoolingTask>(module, "PoolingTask")
      .value("embed", PoolingTask::embed)
      .value("classify", PoolingTask::classify)
      .value("score", PoolingTask::score)
      .value("encode", PoolingTask::any);

  nb::class_<Description>(module, "Description")
      .def_ro("served_model_name", &Description::served_model_name)
      .def_ro("tokenizer_folder", &Description::tokenizer_folder)
      .def_ro("max_model_len", &Description::max_model_len)
      .def_ro("vocab_size", &Description::vocab_size)
      .def_ro("pools", &Description::pools)
      .def_ro("pools_each_token", &Description::pools_each_token)
      .def_ro("takes_adapters", &Description::takes_adapters)
      .def_prop_ro("default_sampling", default_sampling);

  nb::class_<Model>(module, "Model")
      .def("__init__",
           [](Model* self, const std::string& keywords, const InboxHandle& handle) {
             new (self) Model(keywords, {handle.inbox});
           })
      .def("finish_loading", &Model::finish_loading)
      .def(
          "generate",
          [](Model& self, const std::string& arguments, const InboxHandle& handle, uint64_t key) {
            return self.generate(arguments, {handle.inbox, key});
          },
          WithoutGil())
      .def(
          "pool",
          [](Model& self, const std::string& arguments, PoolingTask task, const InboxHandle& handle,
             uint64_t key) { return self.pool(arguments, task, {handle.inbox, key}); },
          WithoutGil())
      .def("load_adapter", &Model::load_adapter, WithoutGil())
      .def("unload_adapter", &Model::unload_adapter)
      .def("decode", &Model::decode)
      .def("render_metrics", &Model::render_metrics)
      .def("reset_prefix_cache", &Model::reset_prefix_cache)
      .def("is_running", &Model::is_running)
      .def("close", &Model::close, WithoutGil());
}

void bind_tokenizer(nb::module_& module) {
  nb::class_<Prompter>(module, "Tokenizer")
      .def("__init__",
           [](Prompter* self, const std::string& name, const std::string& revision) {
             const nb::gil_scoped_release released;
             new (self) Prompter({.trust_request_chat_template = true},
                                 ModelSource(name, {.revision = revision}).fetch_tokenizer());
           })
      .def(
          "encode",
          [](const Prompter& self, const std::string& text, bool add_special_tokens) {
            return self.tokenizer().encode(text, add_special_tokens);
          },
          WithoutGil())
      .def("decode",
           [](const Prompter& self, const std::vector<TokenId>& tokens, bool skip_special_tokens) {
             return self.tokenizer().decode(tokens, skip_special_tokens);
           })
      .def("token_string",
           [](const Prompter& self, TokenId token) { return self.tokenizer().token_string(token); })
      .def("find_token", [](const Prompter& self,
                            const std::string& text) { return self.tokenizer().find_token(text); })
      .def("eos_token", [](const Prompter& self) { return self.tokenizer().eos_token(); })
      .def("size", [](const Prompter& self) { return self.tokenizer().vocabulary_size(); })
      .def("render_chat", render_chat, WithoutGil());
}

void bind_arguments(nb::module_& module) {
  nb::class_<Keyword>(module, "Keyword")
      .def_ro("name", &Keyword::name)
      .def_ro("flags", &Keyword::flags)
      .def_ro("is_switch", &Keyword::is_switch)
      .def_ro("takes_many", &Keyword::takes_many)
      .def_ro("is_secret", &Keyword::is_secret)
      .def_ro("help", &Keyword::help);
  module.def("list_keywords", list_keywords);
  module.def("check_generation", check_generation);
}

}  // namespace
}  // namespace tokenmill::python

NB_MODULE(_native, module) {
  using namespace tokenmill::python;
  nanobind::set_leak_warnings(false);  // What a script leaves alive at its exit is no fault.
  nanobind::register_exception_translator(translate_error);
  module.attr("version") = TOKENMILL_VERSION;
  module.def("prepare_for_exit", prepare_for_exit);
  bind_updates(module);
  bind_model(module);
  bind_tokenizer(module);
  bind_arguments(module);
}
