#pragma once

#include "engine/options/rows.h"

// The groups of rows that make up the table of `tokenmill serve`.
namespace tokenmill::options::rows {

// In engine_rows.cpp.
Rows model();
Rows pooling();
Rows weight_cache();
Rows cache();
Rows scheduling();
Rows cpu();

// In parallel_rows.cpp.
Rows parallel();

// In serving_rows.cpp.
Rows generation();
Rows tools();
Rows adapters();
Rows images();
Rows limits();

// In http_rows.cpp.
Rows http();
Rows tls();
Rows timeouts();
Rows logging();

// In inert_rows.cpp.
Rows without_meaning();
Rows not_supported();

}  // namespace tokenmill::options::rows
