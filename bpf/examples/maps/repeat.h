// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// In the map workloads each program has maps of its own, so its name says which maps its samples
// must have.
#pragma once

#include "example.h"

#include <linux/pkt_cls.h>

// Makes the work outweigh the test run's own loop.
#define ROUNDS 32
#define REPEAT _Pragma("nounroll") for (int round = 0; round < ROUNDS; round++)
