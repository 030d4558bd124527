package record

// NextDevice is the To of a requeue that continues after a removed device.
const NextDevice = "the next device"

// Continues reports whether the step is such a requeue. The message keeps its body and its finished steps.
func (s Step) Continues() bool { return s.To == NextDevice }
