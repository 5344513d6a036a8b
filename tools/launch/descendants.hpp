// The processes below this one. The caller is a subreaper, so none escapes by losing its parent.
#pragma once

namespace baton::launch {

void signal_descendants(int signal);

// Kills and reaps them all, and any that they start meanwhile.
void kill_descendants();

}  // namespace baton::launch
