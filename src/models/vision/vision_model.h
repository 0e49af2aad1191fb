#pragma once

#include <memory>

#include "models/blueprint.h"
#include "models/decoder_shape.h"
#include "models/vision/image_processor.h"
#include "models/vision/tower.h"

namespace tokenmill {

// Loads a decoder whose image rows come from a tower.
Blueprint vision_blueprint(const DecoderShape& text, const TowerShape& tower,
                           std::shared_ptr<const ImageProcessor> processor);

// Throws Error if `config` has no such section.
Config required_section(const Config& config, std::string_view key);

// The token that `key` names. Throws Error unless the decoder has it.
TokenId read_image_token(const Config& config, std::string_view key, const DecoderShape& text);

}  // namespace tokenmill
