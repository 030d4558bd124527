package queue

import "testing"

func TestHandOversToTwoVersionsOfAQueueMakeOneShipmentInOrder(t *testing.T) {
	t.Parallel()
	var handovers []handover
	var entrants party
	for range 2 {
		version, e := &Queue{Options: Options{ID: 7}}, new(entrant)
		handovers, entrants = append(handovers, handover{{Queue: version, Cyclic: true}: {e}}), append(entrants, e)
	}
	shipments, _, err := shipAll(t.Context(), handovers...)
	if err != nil || len(shipments) != 1 {
		t.Fatalf("there are %d shipments (%v), want 1", len(shipments), err)
	}
	if got := shipments[0].entrants; len(got) != 2 || got[0] != entrants[0] || got[1] != entrants[1] {
		t.Errorf("the shipment holds %v, want %v", got, entrants)
	}
}
