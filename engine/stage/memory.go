package stage

import (
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
)

// partOverhead is about what a part takes beyond its text, until it is stored.
const partOverhead = 1500

// A footprint follows how much memory devices have added to a message.
type footprint struct {
	measured bool
	// body is the one that the message came with, which stays in memory, and size is what the message had besides.
	body []byte
	size devices.Size
}

// measure notes what the message takes before its first device.
func (t *Try) measure() {
	if !t.memory.measured {
		t.memory = footprint{measured: true, body: t.Message.Body(), size: t.Message.Footprint()}
	}
}

// growth returns how much the message and its successors have grown since the last call.
func (t *Try) growth() devices.Size {
	size := t.Message.Footprint()
	if body := t.Message.Body(); !isSame(body, t.memory.body) {
		size += devices.Size(len(body))
	}
	for _, next := range t.Successors {
		size += storingSize(next.Message)
	}
	growth := size - t.memory.size
	t.memory.size = size
	return growth
}

func isSame(a, b []byte) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

// storingSize is the memory that a successor takes, with the copy that its commit makes.
func storingSize(m *devices.Message) devices.Size { return 2*weigh(m) + partOverhead }

// metaExceeds reports whether metadata is above a limit as it is stored, where a byte that JSON escapes takes up to six.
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
			if r < ' ' || strings.ContainsRune(`<>&`, r) || r == utf8.RuneError {
				size += escaped - 1
			}
		}
	}
	return size > limit
}
