#include <tensorcraft/tensorcraft.hpp>
