#pragma once

#include <memory>

#include "backend/attention_spec.h"

namespace tokenmill::reference {

std::unique_ptr<AttentionOps> make_attention_ops();

}  // namespace tokenmill::reference
