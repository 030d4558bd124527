package stage

import (
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
)

// partOverhead is roughly how many bytes a successor needs in addition to its content, until it is stored.
const partOverhead = 1500

// A footprint tracks how much memory devices have added to a message.
type footprint struct {
	measured bool
	// body is the original body. It is not counted, because it stays in memory whatever the devices do.
	body []byte
	// size is the message's other memory, as last measured.
	size devices.Size
}

func isSameSlice(a, b []byte) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

// successorSize returns the memory that a successor needs, including the copy that its commit makes.
func successorSize(m *devices.Message) devices.Size { return 2*contentSize(m) + partOverhead }

// metaExceeds reports whether the stored form of metadata is above a limit.
// That form is JSON, in which an escaped byte takes up to six bytes.
func metaExceeds(meta devices.Metadata, limit devices.Size) bool {
	const escaped = 6
	var size devices.Size
	for name, value := range meta {
		size += devices.Size(len(name) + len(value.Data))
	}
	if size > limit || size <= limit/escaped {
		return size > limit
	}
	for _, value := range meta {
		for _, r := range value.Data {
			if r < ' ' || r == utf8.RuneError {
				size += escaped - 1
			}
		}
	}
	return size > limit
}

// contentSize returns the size of a message's body and metadata.
func contentSize(m *devices.Message) devices.Size {
	size := len(m.Body())
	for name, value := range m.Meta {
		size += len(name) + len(value.Data)
	}
	return devices.Size(size)
}

// measureMemory records the message's size before its first device. Later calls do nothing.
func (a *Attempt) measureMemory() {
	if !a.memory.measured {
		a.memory = footprint{measured: true, body: a.Message.Body(), size: a.Message.Footprint()}
	}
}

// memoryGrowth returns how much the message and its successors have grown since the last call.
func (a *Attempt) memoryGrowth() devices.Size {
	size := a.Message.Footprint() + a.copiesSize()
	if body := a.Message.Body(); !isSameSlice(body, a.memory.body) {
		size += devices.Size(len(body))
	}
	for _, next := range a.Successors {
		size += successorSize(next.Message)
	}
	growth := size - a.memory.size
	a.memory.size = size
	return growth
}
