#pragma once

// What is slow to parse and seldom changes. None of our own headers belongs here.

#include <utility>  // Asio 1.22 forgets it.

#include <doctest/doctest.h>
#include <fmt/format.h>
#include <asio.hpp>

#include <filesystem>
#include <future>
#include <random>
#include <thread>
