package stage

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/layout"
	"github.com/sluice-engine/sluice/repository"
)

// StoredIdentity returns the [Try.Identity] of a stored message.
func StoredIdentity(m *devices.Message) string { return m.TraceID + "/" + m.ID }

// SourceIdentity returns that of a message which a source has named, on its way to the queue at an address.
func SourceIdentity(address, source, sourceID string) string {
	return address + "/" + source + "/" + sourceID
}

// enter readies the message for a device, and returns it as it is now.
func (t *Try) enter(d *Device) devices.Message {
	m := t.Message
	m.ProgramOutput = 0
	m.Unanswered = t.Doubt.MayHaveArrived()
	if t.Doubt != nil {
		t.evidence = d.Partner.Evidence()
	}
	identity := append(append(append(make([]byte, 0, 128), t.Identity...), '/'), d.ID...)
	digest := sha256.Sum256(strconv.AppendInt(append(identity, '/'), int64(t.Resends), 10))
	m.IdempotencyKey = string(hex.AppendEncode(identity[:0], digest[:16]))
	return *m
}

// begin gives a message the whole of its time for jq and scripts. It returns
// the place at which the message resumes, and errors it if there is none.
func (s *Stage) begin(t *Try) int {
	t.Message.ProgramTime = 0
	place, known := s.find(t.Device)
	if !known {
		s.Fail(t, t.Device, fmt.Sprintf("the message was to resume at the device %q, which is no longer there; requeue it to continue at the next device, or put the device back and requeue it", t.Device))
		return len(s.Devices)
	}
	return place
}

func (s *Stage) find(device string) (place int, known bool) {
	switch device {
	case "", s.Queue:
		return s.Ahead, true
	case repository.FromTop:
		return 0, true
	case s.Next, layout.End:
		return len(s.Devices), true
	}
	place = s.placeOf(device)
	return place, place >= 0
}

// placeOf returns the place of the named device, or -1.
func (s *Stage) placeOf(device string) int {
	for place := range s.Devices {
		if s.Devices[place].Name == device {
			return place
		}
	}
	return -1
}
