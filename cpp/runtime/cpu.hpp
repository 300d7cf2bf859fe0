#pragma once

#include <string>
#include <vector>

namespace eigenwhite {

// The kernel builds that this CPU and operating system can run, slowest first.
std::vector<std::string> supported_instruction_sets();

}  // namespace eigenwhite
