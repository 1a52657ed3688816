# Compiles csrc/cuda as host code, with the headers in ./cuda in place of those of the same name.
# __init__.py runs this and passes BUILD, DEFINES and THRUST, the folder that holds Thrust.
CSRC := ../../csrc

KERNELS := $(filter-out sort/sort.cu,$(shell cd $(CSRC)/cuda && find * -name '*.cu'))
OBJECTS := $(patsubst %,$(BUILD)/%.o,$(KERNELS) backend.cpp $(wildcard *.cpp))
VPATH := $(CSRC)/cuda

FLAGS := -std=c++20 -O1 -fPIC -fvisibility=hidden -ffp-contract=off -I. -I$(CSRC) $(DEFINES) \
	-isystem $(THRUST) -DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP \
	-Wall -Wno-unknown-pragmas -Wno-psabi $(BTEN_EXTRA_FLAGS)

$(BUILD)/executor.so: $(OBJECTS)
	$(CXX) -shared -Wl,--no-undefined $(BTEN_EXTRA_FLAGS) $^ -o $@

$(BUILD)/%.o: % $(BUILD)/flags
	@mkdir -p $(@D)
	$(CXX) $(FLAGS) -MMD -MP -x c++ -c $< -o $@

# Touched only when the flags change.
$(BUILD)/flags: FORCE
	@mkdir -p $(BUILD)
	@echo '$(FLAGS)' | cmp -s - $@ || echo '$(FLAGS)' > $@

.PHONY: FORCE
-include $(OBJECTS:.o=.d)
