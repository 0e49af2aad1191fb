#include "cli/commands.h"
#include "cli/shutdown.h"

int main(int count, char** arguments) {
  tokenmill::leave(tokenmill::run_command({arguments + 1, arguments + count}));
}
