//go:build linux

package faults

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/network/mllpwire"
)

const (
	hl7Start = `MSH|^~\&|`
	mllpKeys = 4
	maxFrame = 1 << 20
)

// controlID is the same for several messages in every second group of 40, as it is with some senders.
func controlID(message int) int {
	if message/40%2 == 1 {
		return message % 3
	}
	return 1000 + message
}

func admission(message int) payload {
	return verbatim(fmt.Appendf(nil, hl7Start+"{\"n\":%d,||||||ADT^A01|%d|P|2.5\rPID|1||%d\r", message, controlID(message), message%mllpKeys))
}

// listenForMLLP gives a node the address of its listener, and a receiver of its own, which thus knows the node.
// Each node has its own loopback address, so no other socket takes its port while it is down.
func (n *node) listenForMLLP(c *route) {
	host := fmt.Sprintf("127.0.1.%d:0", n.id+1)
	bind := func() net.Listener {
		socket, err := net.Listen("tcp", host)
		if err != nil {
			n.rig.t.Fatal(err)
		}
		return socket
	}
	receiver := bind()
	n.rig.t.Cleanup(func() { _ = receiver.Close() })
	reserved := bind()
	_ = reserved.Close()
	n.mllpIn = reserved.Addr().String()
	n.mllpOut = receiver.Addr().String()
	go func() {
		for {
			conn, err := receiver.Accept()
			if err != nil {
				return
			}
			go n.receiveMLLP(c, conn)
		}
	}()
}

// An ackFault is how the receiver mistreats the first send of a message.
type ackFault int

const (
	noAckFault ackFault = iota
	doubledAck
	wrongAck
	cutAck
	closedWithoutAck
	lateAck
	missingAck
	ackFaultCount
)

// ackFaultOf gives only one message each of the faults that last as long as the device's time-out.
func ackFaultOf(message int) ackFault {
	switch message {
	case 0:
		return lateAck
	case 1:
		return missingAck
	}
	// Each key gets every fault, and each doubled ACK comes just before another fault.
	return []ackFault{noAckFault, doubledAck, wrongAck, doubledAck, cutAck, doubledAck, closedWithoutAck, noAckFault, noAckFault}[message/mllpKeys%9]
}

func (n *node) receiveMLLP(c *route, conn net.Conn) {
	defer conn.Close()
	frames := mllpwire.NewReader(conn)
	for {
		frame, err := frames.Read(maxFrame)
		if err != nil {
			return
		}
		body, added, _ := bytes.Cut(frame, []byte("ZRV|"))
		revision, _ := strconv.Atoi(string(bytes.TrimSpace(added)))
		digest := sha256.Sum256(body)
		message := messageNumber(body)
		d := Delivery{Idempotency: uint64(message), Body: newBody(len(body), digest[:]), Message: int32(message), Node: n.id}
		fault := n.rig.answerMLLP(c, d, revision)

		ack := func(id int) []byte { return fmt.Appendf(nil, "\x0bMSH|^~\\&|||||||ACK|1|P|2.5\rMSA|AA|%d\r\x1c\r", id) }
		answer := ack(controlID(message))
		switch fault {
		case noAckFault:
			n.deliveryTrigger.fire()
		case doubledAck:
			answer = slices.Concat(answer, answer)
		case wrongAck:
			answer = ack(-1)
		case cutAck:
			_, _ = conn.Write(answer[:len(answer)-1])
			return
		case closedWithoutAck:
			return
		default:
			_, _ = io.Copy(io.Discard, conn) // until the sender gives up
			if fault == missingAck {
				return
			}
		}
		_, _ = conn.Write(answer) // the next read fails too
	}
}

// answerMLLP records a delivery. One without a proper ACK counts as one that hung: it has arrived, and must be sent again.
func (r *rig) answerMLLP(c *route, d Delivery, revision int) (fault ackFault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := int(d.Message)
	c.newest = max(c.newest, revision)
	if _, wasSent := c.failed[n]; !wasSent && n >= 0 {
		fault = ackFaultOf(n)
		c.ackFaults[fault]++
	}
	c.failed[n] = 0
	d.Hung = fault > doubledAck
	if !d.Hung && n >= 0 && n < len(c.delivered) && !c.delivered[n] {
		c.delivered[n] = true
		r.delivered.Add(1)
	}
	d.At = r.now()
	c.Deliveries = append(c.Deliveries, d)
	return fault
}

// sendMLLP tries one node after another until a message is acknowledged, or ctx ends.
// For some messages it first cuts a connection, within the frame or before the ACK.
func (r *rig) sendMLLP(ctx context.Context, message int, body []byte) bool {
	frame := slices.Concat([]byte("\x0b"), body, []byte("\x1c\r"))
	if cut := map[int]int{3: len(frame) / 2, 5: len(frame) - 1, 7: len(frame)}[message%11]; cut > 0 {
		if conn, err := net.DialTimeout("tcp", r.pick().mllpIn, time.Second); err == nil {
			_, _ = conn.Write(frame[:cut])
			_ = conn.Close()
		}
	}
	for {
		n := r.pick()
		if reply, err := exchange(n.mllpIn, frame); err == nil && bytes.Contains(reply, fmt.Appendf(nil, "\rMSA|AA|%d\r", controlID(message))) {
			return true
		}
		n.avoidUntil.Store(int64(r.now() + 5*time.Second))
		if !backoff.Sleep(ctx, 100*time.Millisecond) {
			return false
		}
	}
}

func exchange(address string, frame []byte) ([]byte, error) {
	conn, err := net.DialTimeout("tcp", address, time.Second)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(3 * time.Second))
	if _, err := conn.Write(frame); err != nil {
		return nil, err
	}
	return mllpwire.NewReader(conn).Read(maxFrame)
}

// requireAckFaults fails a run in which the receiver did not mistreat a message in each way.
func (r *rig) requireAckFaults() {
	for _, c := range r.routes {
		c.mu.Lock()
		if c.feed == byMLLP && slices.Contains(c.ackFaults[:], 0) {
			r.t.Errorf("the counts of the faults of ACKs are %v", c.ackFaults)
		}
		c.mu.Unlock()
	}
}
