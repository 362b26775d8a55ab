// The tables of a sweep's database, and the steps from each format version to the next.
#pragma once

#include <string>

namespace SQLite {
class Database;
}

namespace partune::storage {

// Brings an empty or older database to the current format, in one transaction. Throws OpenError,
// naming `shown_path`, for one that is someone else's or newer.
void migrate(SQLite::Database& database, const std::string& shown_path);

}  // namespace partune::storage
