// Which values may be stored and shown. Whatever none of these vouches for is withheld.
#pragma once

#include <string>

namespace partune::tuner {

// A setting of a framework or of its libraries, such as NCCL_ALGO=Ring.
bool matters_to_speed(const std::string& name, const std::string& value);

// The variables of the shell, the terminal and the scheduler. They are no secrets, and many are new
// in every run.
bool describes_session(const std::string& name);

// A boolean, a path, a list of paths, a short text or a short number.
bool is_ordinary(const std::string& value);

bool is_numeric(const std::string& value);  // also a list of numbers, a date or an IP address

// Made of words and numbers, as "meta-llama/Llama-3-8B" is and no generated token is.
bool reads_as_words(const std::string& value);

// Of a variable, a flag or a key. This only ever withholds more: a short password, or one that
// came from no variable.
bool is_named_credential(const std::string& name, const std::string& value);

}  // namespace partune::tuner
