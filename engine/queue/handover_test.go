package queue

import (
	"slices"
	"testing"
)

func TestHandoversToTwoVersionsOfAQueueShareOneBatchInOrder(t *testing.T) {
	t.Parallel()
	var handovers []handover
	var items []*item
	for range 2 {
		version := &Queue{Options: Options{ID: 7}}
		version.writer = &writer{Options: &version.Options, queue: version}
		it := new(item)
		handovers = append(handovers, handover{{Queue: version, Cyclic: true}: {it}})
		items = append(items, it)
	}
	batches, _, err := batchHandovers(t.Context(), handovers...)
	if err != nil || len(batches) != 1 {
		t.Fatalf("there are %d batches (%v), want 1", len(batches), err)
	}
	if got := batches[0].items; !slices.Equal(got, items) {
		t.Errorf("the batch has %v, want %v", got, items)
	}
}
