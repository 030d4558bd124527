package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/sluice-engine/sluice/internal/network/mllpwire"
)

const (
	manyConnections = 64
	documentSize    = 16 << 20
	maxFrame        = 2 * documentSize
)

// A feed is one way to run an HL7 channel.
type feed struct {
	connections int
	// relays says that the messages are mapped and sent on by MLLP. Otherwise the queue is paused.
	relays bool
	// document is the size of OBX-5.
	document int
}

// benchMLLP sends admissions of about 600 bytes. Each sender waits for its ACK.
func benchMLLP(ctx context.Context, r *rig) error {
	n := r.count(4000)
	rates, err := r.runRounds(ctx, "mllp", r.report.Rates,
		bareCommits(r, n),
		feed{connections: 1}.measurement(r, "one_stored", n),
		feed{connections: 1, relays: true}.measurement(r, "one_relayed", n),
		feed{connections: manyConnections, relays: true}.measurement(r, "many_relayed", 8*n))
	if err != nil {
		return err
	}
	r.report.compare("mllp_one_stored_vs_commit", rates["one_stored"], rates["bare_commits"])
	r.report.compare("mllp_one_relayed_vs_commit", rates["one_relayed"], rates["bare_commits"])
	r.report.compare("mllp_many_vs_one_stored", rates["many_relayed"], rates["one_stored"])
	r.report.compare("mllp_many_vs_one_relayed", rates["many_relayed"], rates["one_relayed"])
	return errors.Join(r.measurePeak(ctx, "document"), r.measurePeak(ctx, "documents"))
}

func (f feed) measurement(r *rig, name string, n int) measurement {
	return measurement{name, func(ctx context.Context) (float64, error) {
		url, err := r.database(ctx)
		if err != nil {
			return 0, err
		}
		return f.run(ctx, r, url, n)
	}}
}

// run times n messages from the first send to the last ACK, or to the last delivery if they are relayed.
func (f feed) run(ctx context.Context, r *rig, url string, n int) (float64, error) {
	check := newChecker(f.connections)
	s, address, err := f.start(ctx, r, url, check)
	if err != nil {
		return 0, err
	}
	if f.relays {
		check.expect(n)
	} else if err := s.queues[0].Pause(ctx, "bench", ""); err != nil {
		return 0, err
	}
	return rate(n, func() error {
		failures := make([]error, f.connections)
		var senders sync.WaitGroup
		for first := range f.connections {
			senders.Go(func() { failures[first] = f.send(address, first, n) })
		}
		senders.Wait()
		if err := errors.Join(failures...); err != nil {
			return err
		}
		_, err := check.await(ctx)
		return err
	})
}

func (f feed) start(ctx context.Context, r *rig, url string, check *checker) (_ *sluice, address string, _ error) {
	receiver, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, "", err
	}
	r.onCleanup(receiver.Close)
	go receive(receiver, check)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, "", err
	}
	address = free.Addr().String()
	if err := free.Close(); err != nil {
		return nil, "", err
	}
	const devices = `- name: map
  type: transform
  hl7: {MSH-5: '"LAB"', PID-5.1: 'hl7("PID-5.1") | ascii_upcase', PV1-3.1: '"W-" + hl7("PV1-3.1")'}
- {name: out, type: mllp-send, address: "%s"}
`
	started, err := startSluice(ctx, r, url, channelSpec{
		source:  fmt.Sprintf("type: mllp-listen, listen: %q", address),
		queue:   fmt.Sprintf(`concurrency: %d, order_by: 'hl7("PID-3.1")'`, f.connections),
		devices: fmt.Sprintf(devices, receiver.Addr()), checker: check,
	})
	if err != nil {
		return nil, "", err
	}
	s := started.system.(*sluice)
	return s, address, s.start(ctx)
}

// send sends one patient's messages over one connection.
func (f feed) send(address string, first, n int) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	frames := mllpwire.NewReader(conn)
	const text = "MSH|^~\\&|ADT|GENERAL|SLUICE|GENERAL|20260304130500||ADT^A08^ADT_A01|%d|P|2.5.1\rEVN|A08|20260304130500\r" +
		"PID|1||%d^^^GENERAL^MR||Sample^Ada^Q||19800214|F|||12 Example Street^^Exampleton^EX^12345||555-0100|||M||A-%[1]d\r" +
		"NK1|1|Sample^Ben|SPO^Spouse|12 Example Street^^Exampleton^EX^12345|555-0101\r" +
		"PV1|1|I|4N^12^A^GENERAL||||D7^Doctor^Demo|||MED||||1|||D7^Doctor^Demo|IP|V-%[1]d\r" +
		"AL1|1|DA|70618^Penicillin|MO|Rash\rDG1|1||J18.9^Pneumonia, unspecified^I10|||A\r" +
		"IN1|1|P-1|I-7|Example Mutual|1 Example Square^^Exampleton^EX^12345\rOBX|1|ED|DOC||^AP^PDF^Base64^%[3]s\r"
	document := strings.Repeat("QUJD", f.document/4)
	for number := first; number < n; number += f.connections {
		if err := mllpwire.Write(conn, fmt.Appendf(nil, text, number, first, document)); err != nil {
			return err
		}
		ack, err := frames.Read(maxFrame)
		if err != nil || !bytes.Contains(ack, []byte("\rMSA|AA|")) {
			return errors.Join(fmt.Errorf("the message %d got %q", number, ack), err)
		}
	}
	return nil
}

// receive acknowledges each mapped message, and reports it to the checker.
func receive(socket net.Listener, check *checker) {
	for {
		conn, err := socket.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			frames := mllpwire.NewReader(conn)
			for {
				// Only the start is kept, so that the receiver adds little to the process's memory.
				message, err := frames.Read(mllpwire.ChunkSize)
				if err != nil && !errors.Is(err, mllpwire.ErrTooLarge) {
					return
				}
				id := bytes.SplitN(message, []byte("|"), 11)[9]
				number, _ := strconv.Atoi(string(id))
				if !bytes.Contains(message, []byte("||SAMPLE^Ada")) {
					number = -1
				}
				check.deliver(number)
				if mllpwire.Write(conn, fmt.Appendf(nil, "MSH|^~\\&|||||||ACK|1|P|2.5.1\rMSA|AA|%s\r", id)) != nil {
					return
				}
			}
		}()
	}
}
