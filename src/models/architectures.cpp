#include "models/architectures.h"

#include <utility>

#include "base/error.h"
#include "models/families.h"
#include "models/pooling/families.h"
#include "models/vision/families.h"

namespace tokenmill {
namespace {

using ReadShape = DecoderShape (*)(const Config&);
using Describe = Blueprint (*)(const ModelFiles&);

// Any decoder can embed or classify too, and is then saved as STEMModel or the like.
Family decoder(std::string_view model_type, const std::string& stem, ReadShape read,
               std::vector<std::string> generators = {}) {
  if (generators.empty()) generators = {stem + "ForCausalLM"};
  Family family{model_type, std::move(generators), [read](const ModelFiles& files) {
                  const DecoderShape shape = read(files.config);
                  return choose_task(files) == ModelTask::generate
                             ? decoder_blueprint(shape)
                             : describe_pooled_decoder(files, shape);
                }};
  family.architectures.push_back(stem + "Model");
  family.architectures.push_back(stem + "ForSequenceClassification");
  return family;
}

Family encoder(std::string_view model_type, const std::string& stem, Describe describe) {
  return {model_type,
          {stem + "Model", stem + "ForSequenceClassification", stem + "ForMaskedLM",
           stem + "ForPreTraining"},
          describe};
}

Family with_vision(std::string_view model_type, const std::string& stem, Describe describe) {
  return {model_type, {stem + "ForConditionalGeneration"}, [describe](const ModelFiles& files) {
            if (files.task.value_or(ModelTask::generate) != ModelTask::generate) {
              throw Error("{} can generate, but not embed or classify", files.architecture);
            }
            return describe(files);
          }};
}

}  // namespace

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
      decoder("chatglm", "ChatGLM", read_chatglm, {"ChatGLMForConditionalGeneration"}),
      decoder("deepseek_v2", "DeepseekV2", read_deepseek_v2),
      decoder("deepseek_v3", "DeepseekV3", read_deepseek_v3),
      decoder("gemma2", "Gemma2", read_gemma2),
      decoder("gemma3_text", "Gemma3Text", read_gemma3, {"Gemma3ForCausalLM"}),
      decoder("gemma3", "Gemma3", read_gemma3_without_vision, {"Gemma3ForConditionalGeneration"}),
      decoder("glm", "Glm", read_glm),
      decoder("glm4", "Glm4", read_glm4),
      decoder("gpt2", "GPT2", read_gpt2, {"GPT2LMHeadModel"}),
      decoder("granite", "Granite", read_granite),
      decoder("llama", "Llama", read_llama),
      decoder("mistral", "Mistral", read_mistral),
      decoder("mixtral", "Mixtral", read_mixtral),
      decoder("phi3", "Phi3", read_phi3),
      decoder("qwen2", "Qwen2", read_qwen2),
      decoder("qwen2_moe", "Qwen2Moe", read_qwen2_moe),
      decoder("qwen3", "Qwen3", read_qwen3),
      decoder("qwen3_moe", "Qwen3Moe", read_qwen3_moe),
      decoder("smollm3", "SmolLM3", read_smollm3),

      encoder("bert", "Bert", describe_bert),
      encoder("camembert", "Camembert", describe_roberta),
      encoder("roberta", "Roberta", describe_roberta),
      encoder("xlm-roberta", "XLMRoberta", describe_roberta),

      with_vision("idefics3", "Idefics3", describe_idefics3),
      with_vision("qwen2_5_vl", "Qwen2_5_VL", describe_qwen2_5_vl),
      with_vision("smolvlm", "SmolVLM", describe_idefics3),
  };
  return all;
}

}  // namespace tokenmill
