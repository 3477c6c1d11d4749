#pragma once

#include <string>
#include <vector>

#include "model/device.h"
#include "peers/peer_context.h"

namespace memvigil {

// What the job's other processes on this host have of a GPU, by their run files, the largest first. It waits
// a moment at most for the disk.
std::vector<DeviceSibling> read_siblings(const PeerContext& peers, const std::string& gpu);

}  // namespace memvigil
