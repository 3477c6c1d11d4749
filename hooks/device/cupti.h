#pragma once

// The opt-in back end, in which CUPTI's callbacks report the driver's calls in place of the driver hooks.
namespace memvigil::device {

// Subscribes at the first call, if the user asked for CUPTI. Call it only once the job has loaded the driver.
bool cupti_feeds_ledger();

}  // namespace memvigil::device
