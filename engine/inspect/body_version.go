package inspect

import (
	"context"
	"slices"
	"strconv"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
)

// A BodyVersion names one of a message's bodies.
type BodyVersion = record.BodyVersion

// The versions. Sent is a body that a step sent, and that is neither the received nor the final one.
const (
	Received = record.BodyReceived
	Final    = record.BodyFinal
	Sent     = record.BodySent
	Unkept   = record.BodyUnkept
)

// A SentBody describes the body that one step sent. Version is empty if the step sent none.
type SentBody struct {
	Version BodyVersion
	// Size is that of the whole body, and Cut says that only its start is stored.
	Size int32
	Cut  bool
	// Built says that the device made the body, and did not send that of the message.
	Built bool

	stored *record.BodyCopy
	suffix string
}

// findSentBodies sets m.Sent. steps is the whole history, whatever the caller may see of it.
func (m *Message) findSentBodies(steps []record.Step) {
	path := record.Path{IsDestination: func(name string) bool { return m.destinations[name] }, RunsPreQueue: m.RunsPreQueue, Device: m.Device}
	// An expiry may drop the body with which the message would have resumed.
	lostFinal := !m.Changed && m.State == record.Filtered && m.Device == m.Queue
	m.Sent = make([]SentBody, len(steps))
	for i, found := range path.SentBodies(steps) {
		sent := SentBody{Version: found.Version, stored: found.Copy}
		switch {
		case found.Version == Received:
			sent.Size = m.Size
		case found.Version == Final && lostFinal:
			sent.Version = Unkept
		case found.Version == Final:
			sent.Size = m.FinalSize
			sent.Cut = m.Cut
		case found.Version == Sent:
			sent.Size = found.Copy.Size
			sent.Cut = len(found.Copy.Bytes) < int(found.Copy.Size)
		}
		if r := steps[i].Request; r != nil && sent.Version != Unkept {
			sent.Built = r.Body != nil
			sent.suffix = string(r.Suffix)
			sent.Size += int32(len(r.Suffix))
		}
		m.Sent[i] = sent
		m.History[i] = m.History[i].WithoutCopies()
	}
}

// Content is a body, or its start.
type Content struct {
	Bytes []byte
	// Size is that of the whole body. Charset is the one that the metadata states, or "".
	Size    int32
	Charset string
}

// IsCut reports whether Bytes is only the start of the body.
func (c Content) IsCut() bool { return len(c.Bytes) < int(c.Size) }

// Content returns what is stored of the received or the final body, or its first limit bytes if limit is above 0.
func (in *Inspector) Content(ctx context.Context, m *Message, version BodyVersion, limit int) (Content, error) {
	c := Content{Size: m.Size, Charset: m.Meta[devices.CharsetEntry].Data}
	isFinal := version == Final && m.Changed
	if version == Final {
		c.Size = m.FinalSize
		c.Charset = m.FinalMeta[devices.CharsetEntry].Data
	}
	var err error
	c.Bytes, err = in.Body(ctx, strconv.FormatInt(m.ID, 10), isFinal, limit)
	return c, err
}

// SentContent is [Inspector.Content] for the body that a step sent. step is an index of [Message.History].
func (in *Inspector) SentContent(ctx context.Context, m *Message, step, limit int) (c Content, err error) {
	if err := in.policy.requireContent("reading a body"); err != nil {
		return c, err
	}
	if step < 0 || step >= len(m.Sent) || m.Sent[step].Version == "" {
		return c, errs.New(errs.ErrNotFound, "message %d has no step %d that sent a body", m.ID, step)
	}
	sent := m.Sent[step]
	switch {
	case m.Erased:
		return c, errErased(m.Summary)
	case sent.Version == Unkept:
		return c, errs.New(errs.ErrErased, "the body that step %d of message %d sent was not kept", step, m.ID)
	case sent.Version == Sent:
		err = in.policy.requireVersion(m.ID, m.Restricted || m.History[step].Restricted)
		c = Content{Bytes: sent.stored.Bytes, Size: sent.stored.Size, Charset: sent.stored.Charset}
	default:
		c, err = in.Content(ctx, m, sent.Version, limit)
	}
	if err != nil {
		return Content{}, err
	}
	if !c.IsCut() && sent.suffix != "" {
		c.Bytes = slices.Concat(c.Bytes, []byte(sent.suffix))
	}
	if limit > 0 {
		c.Bytes = c.Bytes[:min(len(c.Bytes), limit)]
	}
	c.Size = sent.Size
	return c, nil
}
