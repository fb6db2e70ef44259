/* A model's weights and constants on one device, which its instances share. */
#ifndef DD_WEIGHTS_H
#define DD_WEIGHTS_H

#include "../driver/driver.h"
#include "../model/model.h"

struct drydock_weights {
  _Atomic size_t references;
  const drydock_model *model;
  int backend;
  const dd_driver *driver;
  dd_context context;
  uint64_t memory; /* the one allocation, or 0 if every tensor is borrowed */
  /* A pointer for each of the model's tensors. That of state is to its initial value, and null unless the source had
   * one. */
  drydock_arg tensors[];
};

#endif
