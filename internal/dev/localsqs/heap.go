package localsqs

import "container/heap"

// A messageHeap keeps its least message on top. A message is in at most one
// heap and stores its index there, so it can be removed without a search.
type messageHeap struct {
	items []*message
	less  func(a, b *message) bool
}

// top returns the least message, or nil.
func (h *messageHeap) top() *message {
	if len(h.items) == 0 {
		return nil
	}
	return h.items[0]
}

// add takes m from the heap that it is in, and puts it in this one.
func (h *messageHeap) add(m *message) {
	m.leaveHeap()
	heap.Push(h, m)
}

func (m *message) leaveHeap() {
	if m.heap != nil {
		heap.Remove(m.heap, m.heapIndex)
	}
}

func (h *messageHeap) Len() int { return len(h.items) }

func (h *messageHeap) Less(i, j int) bool { return h.less(h.items[i], h.items[j]) }

func (h *messageHeap) Swap(i, j int) {
	h.items[i], h.items[j] = h.items[j], h.items[i]
	h.items[i].heapIndex, h.items[j].heapIndex = i, j
}

func (h *messageHeap) Push(x any) {
	m := x.(*message)
	m.heap = h
	m.heapIndex = len(h.items)
	h.items = append(h.items, m)
}

func (h *messageHeap) Pop() any {
	last := len(h.items) - 1
	m := h.items[last]
	h.items[last] = nil
	h.items = h.items[:last]
	m.heap = nil
	return m
}
