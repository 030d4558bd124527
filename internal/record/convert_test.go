package record_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
)

var arrival = time.Date(2030, 1, 2, 3, 4, 5, 678_901_234, time.UTC)

// storedOrder returns message 7, as it is stored when it is received.
func storedOrder() record.Message {
	m := devices.NewMessage([]byte("order"))
	m.SourceID = "source-1"
	m.SetMeta("region", devices.Text("north"))
	stored := record.Receive(m, arrival)
	stored.ID = 7
	stored.Key = "customer"
	return stored
}

func TestAReceivedMessageIsQueuedAndConvertsBack(t *testing.T) {
	stored := storedOrder()
	if !stored.Untouched() || stored.Backlog() != (record.Backlog{Messages: 1, Bytes: 5}) || stored.Size != 5 {
		t.Errorf("got %+v, want an untouched queued message of 5 bytes", stored)
	}
	want := arrival.Truncate(time.Microsecond)
	if !stored.ReceivedAt.Equal(want) || !stored.QueuedAt.Equal(want) {
		t.Errorf("received at %v and waiting since %v, want %v", stored.ReceivedAt, stored.QueuedAt, want)
	}
	m := stored.AsReceived()
	if m.ID != "7" || m.Key != "customer" || m.SourceID != "source-1" || string(m.Body()) != "order" {
		t.Errorf("converted back to %+v", m)
	}
	if !maps.Equal(m.Meta, devices.Metadata{"region": devices.Text("north")}) {
		t.Errorf("the metadata is %v", m.Meta)
	}
}

func TestAnEmptyBodyIsNotStoredAsErased(t *testing.T) {
	if stored := record.Receive(devices.NewMessage(nil), arrival); stored.Body == nil {
		t.Error("the stored body is nil, which means erased")
	}
}

func TestReceiveKeepsOnlyAValidTraceID(t *testing.T) {
	valid := strings.Repeat("0a", 16)
	for given, wantKept := range map[string]bool{valid: true, "": false, "0a": false, strings.Repeat("zz", 16): false} {
		m := devices.NewMessage(nil)
		m.TraceID = given
		stored := record.Receive(m, arrival)
		if kept := m.TraceID == given; kept != wantKept || len(m.TraceID) != 32 {
			t.Errorf("the trace id %q became %q", given, m.TraceID)
		}
		if got := stored.AsReceived().TraceID; got != m.TraceID {
			t.Errorf("the stored trace id is %q, and the message has %q", got, m.TraceID)
		}
	}
}

func TestNewTraceIDsAreUniqueAndSortByTime(t *testing.T) {
	traceAt := func(at time.Time) string {
		m := devices.NewMessage(nil)
		record.Receive(m, at)
		return m.TraceID
	}
	first := traceAt(arrival)
	sameTime := traceAt(arrival)
	later := traceAt(arrival.Add(time.Microsecond))
	if first == sameTime || later <= max(first, sameTime) {
		t.Errorf("got %s and %s, and a microsecond later %s", first, sameTime, later)
	}
}

func TestReceiveShortensALongSourceID(t *testing.T) {
	m := devices.NewMessage(nil)
	m.SourceID = strings.Repeat("x", 1000)
	stored := record.Receive(m, arrival)
	if len(stored.SourceID) > 256 || m.SourceID != stored.SourceID {
		t.Errorf("stored %q, and the message has %q", stored.SourceID, m.SourceID)
	}
}

func TestAsFinal(t *testing.T) {
	south := record.EncodeMeta(devices.Metadata{"region": devices.Text("south")})
	for name, c := range map[string]struct {
		progress          record.Progress
		body, region      string
		restricted, woken bool
	}{
		"unchanged":                {body: "order", region: "north"},
		"a new body":               {progress: record.Progress{FinalBody: []byte("new")}, body: "new", region: "north"},
		"an emptied body":          {progress: record.Progress{FinalBody: []byte{}}, region: "north"},
		"new metadata":             {progress: record.Progress{FinalMeta: south}, body: "order", region: "south"},
		"removed metadata":         {progress: record.Progress{FinalMeta: record.EncodeMeta(nil)}, body: "order"},
		"delayed":                  {progress: record.Progress{WasDelayed: true}, body: "order", region: "north", woken: true},
		"restricted but unchanged": {progress: record.Progress{FinalRestricted: true}, body: "order", region: "north"},
		"restricted and changed": {
			progress: record.Progress{FinalMeta: south, FinalRestricted: true}, body: "order", region: "south", restricted: true,
		},
	} {
		stored := storedOrder()
		stored.Progress = c.progress
		m := stored.AsFinal()
		if string(m.Body()) != c.body || m.Meta["region"].Data != c.region || m.Restricted != c.restricted || m.Woken != c.woken {
			t.Errorf("%s: got the body %q in %+v", name, m.Body(), m)
		}
	}
}

func TestACopyHasTheReceivedContentAndNoIDs(t *testing.T) {
	stored := storedOrder()
	stored.Restricted = true
	stored.FinalBody = []byte("changed")
	copied := stored.AsCopy()
	if copied.ID != "" || copied.SourceID != "" {
		t.Errorf("the copy has the id %q and the source id %q", copied.ID, copied.SourceID)
	}
	if string(copied.Body()) != "order" || !copied.Restricted || copied.TraceID != stored.AsReceived().TraceID {
		t.Errorf("the copy has the body %q in %+v", copied.Body(), copied)
	}
}
