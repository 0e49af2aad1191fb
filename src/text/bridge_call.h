#pragma once

#include "bridge/call.h"
