#include "server/triton/inputs.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "engine/options/suggestion.h"
#include "server/triton/tensors.h"
#include "text/utf8.h"

namespace tokenmill::triton {
namespace {

[[noreturn]] void refuse_name(const char* kind, const std::string& name,
                              std::span<const TensorSpec> specs) {
  std::vector<std::string_view> names(specs.size());
  std::ranges::transform(specs, names.begin(), &TensorSpec::name);
  const std::string shown = replace_invalid_utf8(name.substr(0, 100));
  throw InvalidRequest(shown, "The model has no {} '{}'{}", kind, shown,
                       options::suggestion(shown, names));
}

class TensorsByName {
 public:
  TensorsByName(const std::vector<Tensor>& tensors, const std::set<std::string>& unused) {
    for (const Tensor& tensor : tensors) {
      const std::string& name = tensor.name;
      if (unused.contains(name)) continue;
      const TensorSpec* spec = find_input(name);
      if (spec == nullptr) refuse_name("input", name, kInputs);
      check_input(tensor, *spec);
      if (!tensors_.emplace(name, &tensor).second) {
        throw InvalidRequest(name, "The input '{}' is given twice.", name);
      }
    }
  }

  std::optional<bool> flag(const std::string& name) const {
    if (!tensors_.contains(name)) return std::nullopt;
    return tensors_.at(name)->data.front() != 0;
  }

  std::vector<std::string> texts(const std::string& name) const {
    std::vector<std::string> found;
    if (!tensors_.contains(name)) return found;
    for (const std::string_view element : bytes_elements(*tensors_.at(name))) {
      if (found.emplace_back(replace_invalid_utf8(element)) != element) {
        throw InvalidRequest(name, "The input '{}' is not UTF-8.", name);
      }
    }
    return found;
  }

  std::optional<std::string> text(const std::string& name) const {
    if (!tensors_.contains(name)) return std::nullopt;
    return std::move(texts(name).front());
  }

 private:
  std::map<std::string, const Tensor*> tensors_;
};

std::set<std::string> choose_outputs(const std::vector<std::string>& named,
                                     const TensorsByName& tensors) {
  for (const std::string& name : named) {
    if (std::ranges::count(kOutputs, name, &TensorSpec::name) == 0) {
      refuse_name("output", name, kOutputs);
    }
  }
  std::set<std::string> outputs;
  for (const TensorSpec& spec : kOutputs) {
    const std::string name(spec.name);
    const bool is_named = std::ranges::count(named, name) > 0;
    const bool is_on = name == "text_output" || tensors.flag("return_" + name).value_or(is_named);
    if (is_on && (is_named || named.empty())) outputs.insert(name);
  }
  return outputs;
}

}  // namespace

Inputs read_inputs(InferRequest request, const std::set<std::string>& unused) {
  const TensorsByName tensors(request.inputs, unused);
  std::optional<std::string> text = tensors.text("text_input");
  Inputs inputs{
      .images = tensors.texts("image"),
      .parameters = tensors.text("sampling_parameters").value_or(std::move(request.parameters)),
      .embedding_request = tensors.text("embedding_request"),
      .stream = tensors.flag("stream").value_or(false),
      .outputs = choose_outputs(request.outputs, tensors)};
  if (!text && !inputs.embedding_request) {
    throw InvalidRequest("text_input", "The input 'text_input' is required.");
  }
  inputs.text = std::move(text).value_or("");
  inputs.repeats_text = !tensors.flag("exclude_input_in_output").value_or(inputs.stream);
  if (inputs.stream && inputs.repeats_text) {
    throw InvalidRequest("exclude_input_in_output",
                         "'exclude_input_in_output' cannot be false when 'stream' is true.");
  }
  return inputs;
}

}  // namespace tokenmill::triton
