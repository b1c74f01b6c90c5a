# Builds and runs customer/ in the folder WORK, getting the library from SOURCE or BUILD by ROUTE.
cmake_minimum_required(VERSION 3.22)

function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY "${WORK}" COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(REMOVE_RECURSE "${WORK}")
file(MAKE_DIRECTORY "${WORK}")

if(ROUTE STREQUAL "find_package")
  run("${CMAKE_COMMAND}" --install "${BUILD}" --component library --prefix "${WORK}/installed")
  file(RENAME "${WORK}/installed" "${WORK}/moved here")
  set(where "-DCMAKE_PREFIX_PATH=${WORK}/moved here")
elseif(ROUTE STREQUAL "FetchContent")
  file(COPY "${SOURCE}/CMakeLists.txt" "${SOURCE}/cmake" "${SOURCE}/include"
    DESTINATION "${WORK}/repository")
  # A hook's variables would point git at the repository that is being tested.
  unset(ENV{GIT_DIR})
  unset(ENV{GIT_INDEX_FILE})
  set(git git -C repository -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false)
  run(${git} init --quiet --initial-branch=main)
  run(${git} add .)
  run(${git} commit --quiet --no-verify --message=Snapshot)
  set(where "-DURL=file://${WORK}/repository")
else()
  set(where "-DFOLDER=${SOURCE}")
endif()

load_cache("${BUILD}" READ_WITH_PREFIX our_ CMAKE_CXX_COMPILER)
run("${CMAKE_COMMAND}" -S "${CMAKE_CURRENT_LIST_DIR}/customer" -B build -G "${GENERATOR}"
  "-DCMAKE_CXX_COMPILER=${our_CMAKE_CXX_COMPILER}" "-DNVCC=${NVCC}" -DROUTE=${ROUTE} "${where}")
run("${CMAKE_COMMAND}" --build build)
run("${WORK}/build/customer")
