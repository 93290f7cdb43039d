#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Validator;
}  // namespace CLI

namespace convoke::tool {

struct Command {
  const CLI::App* parser = nullptr;
  std::function<int()> run;    // after parsing; returns the exit status
  int* local_ranks = nullptr;  // -n: if above 0, the command is run again as that many ranks
};

// Each adds a subcommand. CLI11 is slow to compile, so keep it to main.cpp and each command.cpp.
Command add_topo(CLI::App& app);
Command add_probe(CLI::App& app);
Command add_plan(CLI::App& app);
Command add_status(CLI::App& app);

// Adds -n to a command that runs as a job. `local_ranks` must last until the command has run.
void add_local_ranks(CLI::App& command, int& local_ranks);

// For Option::transform: a decimal number in this range. CLI11 alone would read 010 as eight.
CLI::Validator whole_number(int least, int most);

// Adds --seconds, which takes a time such as 0.2, 200ms or 1min.
void add_seconds(CLI::App& command, double& seconds, const char* meaning);

// Adds an option that takes a size, such as 4096, 64K or 1GiB.
void add_size(CLI::App& command, const std::string& flags, size_t& bytes, const char* meaning);

}  // namespace convoke::tool
