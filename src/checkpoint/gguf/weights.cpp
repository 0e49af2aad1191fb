#include "checkpoint/gguf/weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/strings.h"
#include "checkpoint/gguf/architectures.h"
#include "checkpoint/gguf/parts.h"
#include "checkpoint/gguf/tensor_types.h"
#include "checkpoint/quantized/lowering.h"

namespace tokenmill::gguf {
namespace {

constexpr uint64_t kMostExperts = 1 << 14;

struct Renaming {
  std::string_view from;
  std::string_view to;
};

constexpr Renaming kOuterModules[] = {
    {"token_embd", "model.embed_tokens"}, {"output_norm", "model.norm"}, {"output", "lm_head"}};

constexpr Renaming kLayerModules[] = {{"attn_norm", "input_layernorm"},
                                      {"attn_q", "self_attn.q_proj"},
                                      {"attn_k", "self_attn.k_proj"},
                                      {"attn_v", "self_attn.v_proj"},
                                      {"attn_output", "self_attn.o_proj"},
                                      {"attn_q_norm", "self_attn.q_norm"},
                                      {"attn_k_norm", "self_attn.k_norm"},
                                      {"ffn_norm", "post_attention_layernorm"},
                                      {"ffn_gate", "mlp.gate_proj"},
                                      {"ffn_up", "mlp.up_proj"},
                                      {"ffn_down", "mlp.down_proj"},
                                      {"ffn_gate_inp", "mlp.gate"},
                                      {"ffn_gate_inp_shexp", "mlp.shared_expert_gate"},
                                      {"ffn_gate_shexp", "mlp.shared_expert.gate_proj"},
                                      {"ffn_up_shexp", "mlp.shared_expert.up_proj"},
                                      {"ffn_down_shexp", "mlp.shared_expert.down_proj"}};

constexpr Renaming kGemmaNorms[] = {{"post_attention_norm", "post_attention_layernorm"},
                                    {"ffn_norm", "pre_feedforward_layernorm"},
                                    {"post_ffw_norm", "post_feedforward_layernorm"}};

constexpr Renaming kQwenExperts[] = {
    {"ffn_gate", "gate_proj"}, {"ffn_up", "up_proj"}, {"ffn_down", "down_proj"}};
constexpr Renaming kMixtralExperts[] = {{"ffn_gate", "w1"}, {"ffn_up", "w3"}, {"ffn_down", "w2"}};

// Empty if the module is not listed.
std::string_view renamed(std::span<const Renaming> renamings, std::string_view module) {
  const auto found = std::ranges::find(renamings, module, &Renaming::from);
  return found == renamings.end() ? "" : found->to;
}

// Where a row of Transformers' lies in a file that interleaves the two halves of each head.
uint64_t stored_row(uint64_t row, uint64_t head_width) {
  if (head_width == 0) return row;
  const uint64_t within = row % head_width;
  const uint64_t half = head_width / 2;
  return row - within + within % half * 2 + within / half;
}

std::shared_ptr<std::vector<std::byte>> reordered(const StoredTensor& tensor, uint64_t head_width) {
  auto copy = std::make_shared<std::vector<std::byte>>(tensor.data.size());
  const uint64_t rows = tensor.shape.front();
  const uint64_t row_bytes = tensor.data.size() / rows;
  for (uint64_t row = 0; row < rows; ++row) {
    std::ranges::copy(tensor.data.subspan(stored_row(row, head_width) * row_bytes, row_bytes),
                      copy->data() + row * row_bytes);
  }
  return copy;
}

// The model has checked that the tensor is a matrix of its size.
MatrixPart read_matrix(const StoredTensor& tensor, const TensorType& type, uint64_t head_width) {
  const auto rows = static_cast<int>(tensor.shape.front());
  const auto columns = static_cast<int>(tensor.shape.back());
  if (type.float_type) {
    const auto copy = reordered(tensor, head_width);
    return {FloatMatrix{*type.float_type, rows, columns, copy->data()}, copy};
  }
  const auto read_row = [unpack = type.unpack_row, data = tensor.data.data(), head_width,
                         row_bytes = tensor.data.size() / rows](int row, QuantizedRow& to) {
    unpack(data + stored_row(row, head_width) * row_bytes, to);
  };
  return QuantizedMatrix{type.scheme, rows, columns, tensor.where(), read_row};
}

class Lowering {
 public:
  explicit Lowering(const Header& header)
      : settings_(header.settings()), architecture_(architecture_of(header)) {}

  TensorMap take() { return std::move(tensors_); }

  // One that we do not know keeps its name, so the model finds no use for it.
  void add(const StoredTensor& tensor, const TensorType& type) {
    const std::vector<std::string_view> words = split(tensor.name, '.');
    if (words.size() == 2 && !renamed(kOuterModules, words[0]).empty()) {
      return put(fmt::format("{}.{}", renamed(kOuterModules, words[0]), words[1]), tensor, type);
    }
    if (words.size() == 4 && words[0] == "blk") {
      if (add_to_layer(words[1], words[2], words[3], tensor, type)) return;
    }
    // Early Mixtral files have a tensor for each expert: blk.0.ffn_up.7.weight.
    if (words.size() == 5 && words[0] == "blk" && words[4] == "weight") {
      if (add_expert(words[1], words[2], words[3], tensor, type)) return;
    }
    put(tensor.name, tensor, type);
  }

 private:
  bool add_to_layer(std::string_view layer, std::string_view module, std::string_view kind,
                    StoredTensor tensor, const TensorType& type) {
    if (module.ends_with("_exps") && kind == "weight") {
      return add_experts(layer, module.substr(0, module.rfind('_')), tensor, type);
    }
    std::string_view name = architecture_.is_gemma ? renamed(kGemmaNorms, module) : "";
    if (name.empty()) name = renamed(kLayerModules, module);
    if (name.empty()) return false;
    if (module == "ffn_gate_inp_shexp" && tensor.shape.size() == 1) {
      tensor.shape.insert(tensor.shape.begin(), 1);
    }
    const bool rotates = module == "attn_q" || module == "attn_k";
    const uint64_t head_width =
        architecture_.interleaves_heads && rotates ? head_width_of(module, tensor) : 0;
    put(fmt::format("model.layers.{}.{}.{}", layer, name, kind), tensor, type, head_width);
    return true;
  }

  bool add_experts(std::string_view layer, std::string_view module, const StoredTensor& stack,
                   const TensorType& type) {
    const uint64_t count = stack.shape.front();
    if (stack.shape.size() != 3 || count > kMostExperts) {
      throw Error("{} is not a stack of experts' matrices", stack.where());
    }
    const uint64_t bytes = stack.data.size() / count;
    StoredTensor expert = stack;
    expert.shape.erase(expert.shape.begin());
    for (uint64_t index = 0; index < count; ++index) {
      expert.data = stack.data.subspan(index * bytes, bytes);
      if (!add_expert(layer, module, std::to_string(index), expert, type)) return false;
    }
    return true;
  }

  bool add_expert(std::string_view layer, std::string_view module, std::string_view index,
                  const StoredTensor& tensor, const TensorType& type) {
    const std::string_view name =
        renamed(architecture_.name == "llama" ? kMixtralExperts : kQwenExperts, module);
    if (name.empty()) return false;
    put(fmt::format("model.layers.{}.mlp.experts.{}.{}.weight", layer, index, name), tensor, type);
    return true;
  }

  uint64_t head_width_of(std::string_view module, const StoredTensor& tensor) const {
    const std::string key = fmt::format("{}.attention.head_count", architecture_.name);
    const int query_heads = settings_.positive<int>(key);
    const uint64_t heads =
        module == "attn_q" ? query_heads : settings_.positive<int>(key + "_kv", query_heads);
    if (tensor.shape.front() % (2 * heads) == 0) return tensor.shape.front() / heads;
    throw Error("{} has {} rows, which do not make {} heads", tensor.where(), tensor.shape.front(),
                heads);
  }

  // A `head_width` of 0 keeps the rows in their order.
  void put(const std::string& name, StoredTensor tensor, const TensorType& type,
           uint64_t head_width = 0) {
    if (tensors_.contains(name)) throw Error("{} repeats another tensor", tensor.where());
    const bool is_vector = type.float_type && tensor.shape.size() == 1;
    if (is_vector && architecture_.is_gemma && tensor.name.ends_with("norm.weight")) {
      std::vector<float> gains = quantized::read_numbers(tensor, tensor.shape.front());
      for (float& gain : gains) gain -= 1;
      return quantized::set_vector(tensors_, name, tensor, std::move(gains));
    }
    if (is_vector && head_width != 0) {
      const auto copy = reordered(tensor, head_width);
      tensor.data = *copy;
      tensor.owner = copy;
    } else if (!type.float_type || head_width != 0) {
      tensor.read_matrix = [stored = tensor, &type, head_width] {
        return read_matrix(stored, type, head_width);
      };
      tensor.type.reset();
      tensor.data = {};
    }
    tensors_.emplace(name, std::move(tensor));
  }

  const Config& settings_;
  const Architecture& architecture_;
  TensorMap tensors_;
};

}  // namespace

TensorMap read_weights(const std::filesystem::path& path, const MapFile& map_file) {
  const Parts parts(path);
  Lowering lowering(parts.header());
  for (const File& file : parts.files()) {
    const Header& header = file.header();
    const std::span<const std::byte> bytes = map_file(header.file_name());
    check_layout(header, bytes);
    for (const Tensor& tensor : header.tensors()) {
      if (tensor.name == kRotaryDivisors) continue;
      const TensorType& type = *find_type(tensor.type);
      lowering.add({.name = tensor.name,
                    .dtype = std::string(type.name),
                    .type = type.float_type,
                    .shape = tensor.shape,
                    .data = data_of(header, tensor, bytes),
                    .file = header.file_name()},
                   type);
    }
  }
  return lowering.take();
}

}  // namespace tokenmill::gguf
