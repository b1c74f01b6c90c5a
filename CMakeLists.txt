cmake_minimum_required(VERSION 3.22)
project(sensing_ipc VERSION 0.1.0 LANGUAGES CXX)
