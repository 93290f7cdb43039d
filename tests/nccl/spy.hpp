// What the drop-in has asked of Convoke's C ABI, on this thread.
#pragma once

#include <map>
#include <string>

namespace spy {

inline thread_local std::map<std::string, std::string> settings;  // of the last creation
inline thread_local int allreduces_that_held_their_stream = 0;

}  // namespace spy
