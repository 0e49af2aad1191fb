#pragma once

#include "models/blueprint.h"
#include "models/decoder_shape.h"

namespace tokenmill {

// What the user asked for, or else what the architecture's name and modules.json imply.
ModelTask choose_task(const ModelFiles& files);

Blueprint describe_bert(const ModelFiles& files);
// XLM-RoBERTa and CamemBERT too.
Blueprint describe_roberta(const ModelFiles& files);

// A decoder that embeds or classifies.
Blueprint describe_pooled_decoder(const ModelFiles& files, DecoderShape shape);

}  // namespace tokenmill
