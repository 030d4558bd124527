package demo

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/hl7"
	"github.com/sluice-engine/sluice/internal/network/mllpwire"
)

const (
	maxFrame = 1 << 20
	// initialEvents is how many are sent at once at the start.
	initialEvents = 18
)

// adt returns the event with a number. Each made-up patient is admitted, transferred and discharged.
func adt(number int, now time.Time) []byte {
	patient := number / 3
	pick := func(n int, from ...string) string { return from[n%len(from)] }
	event := pick(number, "A01", "A02", "A03")
	born := fmt.Sprintf("19%02d%02d%02d", 35+patient*7%60, 1+patient%12, 1+patient*5%28)
	if number%14 == 6 {
		born = ""
	}
	stamp := now.Format("20060102150405-0700")
	const text = "MSH|^~\\&|ADT|GENERAL|SLUICE|GENERAL|%s||ADT^%s|ADT%06d|P|2.5.1\r" +
		"EVN|%[2]s|%[1]s\r" +
		"PID|1||%[4]d^^^GENERAL^MR||%s^%s||%s|U|||%d Example Street^^Exampleton||555-01%02d\r" +
		"PV1|1|I|%s^%d^A||||D7^Doctor^Demo\r"
	return fmt.Appendf(nil, text, stamp, event, number, 70000+patient,
		pick(patient, "Sample", "Example", "Specimen", "Placeholder", "Testwell"), pick(patient, "Ada", "Ben", "Cleo", "Dev", "Eli", "Fern", "Gus"),
		born, 1+patient%90, patient%100, pick(patient+min(number%3, 1), "ED", "4N", "ICU", "5S"), 1+patient%20)
}

// Admissions sends ADT messages over one connection, about one every two seconds, until ctx ends. Their numbers begin at first.
func Admissions(ctx context.Context, address string, first int) {
	for next := first; backoff.Sleep(ctx, 200*time.Millisecond); {
		// The listener may not be there yet, or an operator may have paused it.
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			continue
		}
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		frames := mllpwire.NewReader(conn)
		for isAccepted(conn, frames, adt(next, time.Now())) {
			next++
			if next-first >= initialEvents {
				backoff.Sleep(ctx, 2*time.Second)
			}
		}
		stop()
		_ = conn.Close() // it has failed
	}
}

func isAccepted(conn net.Conn, frames *mllpwire.Reader, message []byte) bool {
	if err := mllpwire.Write(conn, message); err != nil {
		return false
	}
	reply, err := frames.Read(maxFrame)
	if err != nil {
		return false
	}
	ack, err := hl7.Parse(reply, charset.Charset{})
	if err != nil {
		return false
	}
	answer, _ := ack.Answer()
	return answer.Code.Accepts()
}

// ServeLab simulates a lab system until the listener is closed. It rejects a patient without a date of birth.
func ServeLab(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go answerAsLab(conn)
	}
}

func answerAsLab(conn net.Conn) {
	defer conn.Close()
	frames := mllpwire.NewReader(conn)
	for {
		body, err := frames.Read(maxFrame)
		if err != nil {
			return
		}
		m, err := hl7.Parse(body, charset.Charset{})
		if err != nil || m.Count("MSH") == 0 {
			return
		}
		simulateLatency()
		ack := m.Ack(hl7.ApplicationAccept, "", time.Now())
		if m.Text(hl7.MustPath("PID-7")) == "" {
			ack = m.Ack(hl7.ApplicationError, "the date of birth in PID-7 is required", time.Now())
		}
		if err := mllpwire.Write(conn, ack); err != nil {
			return
		}
	}
}
