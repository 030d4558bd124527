package mllp

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/hl7"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/network/mllpwire"
	"github.com/sluice-engine/sluice/internal/units"
)

// A frame is what a sender has sent as one message.
type frame struct {
	body []byte
	from netip.Addr
	// id is the same only for the same bytes. The control id would not do, because senders reuse it.
	id string
	// header is the first MSH, or an empty one if the frame has none.
	header *hl7.Message
	// fault says why the frame is stored as errored. It has no content of the message.
	fault    string
	received time.Time
}

var messageType = hl7.MustPath("MSH-9")

func newFrame(body []byte, from netip.Addr, limit devices.Size, isTooLarge bool) *frame {
	digest := sha256.Sum256(body)
	f := &frame{body: body, from: from, id: hex.EncodeToString(digest[:20]), received: time.Now()}
	in, _ := formats.CharsetOf(body, "") // for a name that is not known, it is UTF-8
	var err error
	f.header, err = hl7.ParseHeader(body, in)
	if err != nil || f.header.Count("MSH") == 0 {
		f.header, _ = hl7.ParseText(`MSH|^~\&|||||||||P|2.5`)
		f.fault = "the frame is not HL7: " + describeParseError(err)
	}
	if f.fault == "" && f.header.ControlID() == "" && f.header.Text(messageType) == "" {
		f.fault = "the header has neither a message type in MSH-9 nor a control id in MSH-10"
	}
	if isTooLarge {
		f.body = nil
		f.id += "/too-large"
		f.fault = "the message is larger than the limit of " + units.FormatSize(limit)
	}
	return f
}

func describeParseError(err error) string {
	if _, isCharset := errors.AsType[*charset.InvalidError](err); isCharset || err == nil {
		return hl7.ErrNotHL7.Error()
	}
	return err.Error()
}

func (f *frame) message(l *listener) *devices.Message {
	m := devices.NewMessage(f.body)
	m.Meta = devices.Metadata{"mllp_from": devices.Text(f.from.String())}
	m.Fault = f.fault
	// A repeated query needs its reply again, and a duplicate has none.
	if l.Reply != replyBody || f.fault != "" {
		m.SourceID = f.id
	}
	return m
}

// A result is what became of a frame, with its code in each mode of acknowledgement.
type result struct{ application, commit hl7.Code }

var (
	stored    = result{hl7.ApplicationAccept, hl7.CommitAccept}
	notStored = result{hl7.ApplicationReject, hl7.CommitError}
	rejected  = result{hl7.ApplicationReject, hl7.CommitReject}
	failed    = result{hl7.ApplicationError, hl7.CommitReject}
)

// codeFor returns the code to answer with, or "" if the sender takes no answer.
func (f *frame) codeFor(l *listener, r result) hl7.Code {
	commit, application := f.header.Requests(r == stored)
	switch {
	case f.header.IsAck():
		return ""
	case l.Ack == ackAlways, application && (!commit || r == failed):
		return r.application
	case commit:
		return r.commit
	}
	return ""
}

var (
	errNotStored = errors.New("a message could not be stored, and no later one may overtake it")
	storeBackoff = backoff.Policy{Initial: 20 * time.Millisecond, Max: time.Second}
)

// deliver stores a frame and answers it. Each try takes the newest run, so a reload need not wait for it.
func (c *connection) deliver(ctx context.Context, f *frame) error {
	for tries := 1; ; tries++ {
		if r := c.port.take(); r != nil {
			isDone, err := c.try(r, f)
			r.frames.Done()
			if isDone {
				return err
			}
		}
		if !backoff.Sleep(ctx, storeBackoff.Wait(tries)) {
			c.warn("a message was not stored before the listener stopped", "frame.dropped", errors.New("it was not acknowledged"))
			return ctx.Err()
		}
	}
}

func (c *connection) try(r *run, f *frame) (isDone bool, err error) {
	if err := c.checkAllowed(r.listener); err != nil {
		return true, err
	}
	ctx, cancel := context.WithTimeout(r.grace, r.MaxWait)
	defer cancel()
	verdict := r.emit(ctx, f.message(r.listener))[0]
	switch {
	case verdict.Err == nil:
		c.countMessage()
		return true, c.answerStored(r, f, verdict.Reply)
	case devices.IsPermanent(verdict.Err) && f.fault != "":
		return true, c.acknowledge(r, f, rejected, f.fault)
	case devices.IsPermanent(verdict.Err) && f.codeFor(r.listener, failed) == "":
		// Nobody would know of the failure, and the sender keeps no copy.
		f.fault = "the message has failed, and its sender takes no acknowledgement of that; requeue it to see the reason"
		return false, nil
	case devices.IsPermanent(verdict.Err):
		c.countMessage()
		return true, c.acknowledge(r, f, failed, verdict.Err.Error())
	}
	// In a synchronous queue another try would repeat what the devices have done.
	mayWait := !r.env.Synchronous && time.Since(f.received) < r.MaxWait
	if mayWait || f.codeFor(r.listener, notStored) == "" {
		return false, nil
	}
	// The cause may name the database or a partner, which the sender must not see.
	return true, errors.Join(c.acknowledge(r, f, notStored, "the message cannot be taken now; send it again later"), errNotStored)
}

func (c *connection) answerStored(r *run, f *frame, reply *devices.Reply) error {
	switch {
	case f.fault != "":
		return c.acknowledge(r, f, rejected, f.fault)
	case r.Reply != replyBody, reply == nil, reply.Filtered, bytes.Equal(reply.Body, f.body):
		return c.acknowledge(r, f, stored, "")
	}
	message, _, err := prepare(reply.Body, reply.Charset, "")
	if err != nil {
		r.env.Log.Warn("the channel's reply cannot be sent", "event", "reply.refused", "reason", err.Error())
		return c.acknowledge(r, f, failed, fmt.Sprintf("the channel's reply cannot be sent: %v", err))
	}
	return c.write(r, message)
}

func (c *connection) acknowledge(r *run, f *frame, outcome result, text string) error {
	code := f.codeFor(r.listener, outcome)
	if code == "" {
		return nil
	}
	return c.write(r, f.header.Ack(code, r.env.Redact(text), time.Now()))
}

func (c *connection) write(r *run, message []byte) error {
	_ = c.conn.SetWriteDeadline(time.Now().Add(r.ReadTimeout))
	stop := context.AfterFunc(r.grace, func() { _ = c.conn.SetWriteDeadline(time.Now().Add(lingerTimeout)) })
	defer stop()
	if err := mllpwire.Write(c.conn, message); err != nil {
		return fmt.Errorf("its answer could not be sent: %w", httpcall.SimplifyError(err))
	}
	return nil
}
