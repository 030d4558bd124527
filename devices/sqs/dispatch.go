package sqs

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// maxDoubtsInRow is how many messages in a row may fail doubtfully before a batch postpones the rest.
	maxDoubtsInRow = 32
	// maxUnansweredInRow is how many requests in a row may get no answer before it does.
	maxUnansweredInRow = 2
)

var errHeldBack = errors.New("an earlier message of its key or FIFO group has not been sent")

// A dispatch is what one batch has learned so far.
type dispatch struct {
	*sender
	// stopped has the ties whose later messages must wait, and failedKeys the keys that have a failure of their own.
	stopped    map[tie]bool
	failedKeys map[string]bool
	// down has the queues at which a whole call failed, which get no more calls. bucketDown is the same for S3.
	down       map[*client]error
	bucketDown error
	// doubted says that a message has failed doubtfully, or got no answer. The counts are since the last that passed.
	doubted                      bool
	doubtsInRow, unansweredInRow int
}

// A load is the parcels of one request.
type load struct {
	parcels []*parcel
	bytes   int
}

// sendWave packs the parcels of each queue, in order, by count and by bytes.
func (d *dispatch) sendWave(ctx context.Context, wave []*parcel) {
	var loads []*load
	open := map[*client]*load{}
	for _, p := range wave {
		if slices.ContainsFunc(p.ties(), func(t tie) bool { return d.stopped[t] }) {
			d.holdBack(p)
			continue
		}
		if p.err != nil {
			d.failed(p, p.err)
			continue
		}
		// A message whose request got no answer goes alone, in case it was the cause.
		alone := p.message.Unanswered
		l, size := open[p.client], p.size()
		if l == nil || alone || len(l.parcels) == maxBatch || l.bytes+size > maxMessageBytes {
			l = new(load)
			open[p.client], loads = l, append(loads, l)
		}
		l.parcels, l.bytes = append(l.parcels, p), l.bytes+size
		if alone {
			delete(open, p.client)
		}
	}
	for _, l := range loads {
		d.send(ctx, l.parcels)
	}
}

// ready reports whether a parcel can go now, and stores its body if that belongs in S3. Otherwise it settles the parcel.
func (d *dispatch) ready(ctx context.Context, p *parcel) bool {
	if d.doubtsInRow >= maxDoubtsInRow || d.unansweredInRow >= maxUnansweredInRow {
		d.holdBack(p)
		return false
	}
	err := d.down[p.client]
	if err == nil && p.object != nil && !p.stored && d.outside == nil {
		err = d.store(ctx, p)
	}
	if err != nil {
		d.failed(p, err)
	}
	return err == nil
}

func (d *dispatch) store(ctx context.Context, p *parcel) error {
	if d.bucketDown != nil {
		return d.bucketDown
	}
	err := p.client.putObject(ctx, d.config.S3Access, *p.object, p.message.Body())
	p.stored = err == nil
	if !hasClass(err, badMessage) {
		d.bucketDown = err
	}
	return err
}

// send makes one request, for parcels of one queue.
func (d *dispatch) send(ctx context.Context, some []*parcel) {
	var parcels []*parcel
	var entries []outgoing
	for _, p := range some {
		if d.ready(ctx, p) {
			parcels, entries = append(parcels, p), append(entries, p.outgoing)
		}
	}
	if len(parcels) == 0 {
		return
	}
	c := parcels[0].client
	exchange := devices.Exchange{Request: "SendMessage " + c.name}
	if len(parcels) > 1 {
		exchange.Request = "SendMessageBatch " + c.name
	}
	answers, err := c.send(ctx, entries)
	if f, failed := errors.AsType[*fault](err); failed {
		d.requestFailed(ctx, parcels, f, exchange)
		return
	}
	for i, p := range parcels {
		d.answered(ctx, p, answers[i], exchange)
	}
}

// requestFailed deals with the fault of a whole request.
func (d *dispatch) requestFailed(ctx context.Context, parcels []*parcel, f *fault, exchange devices.Exchange) {
	mayBeOneEntry := f.class == badMessage || f.doubtful && f.action == actionSend
	if f.unanswered {
		d.unansweredInRow++
	}
	if !mayBeOneEntry {
		d.down[parcels[0].client] = f
	}
	for _, p := range parcels {
		if mayBeOneEntry && !f.unanswered && len(parcels) > 1 {
			// One entry can spoil a whole request. Sent alone, it fails alone.
			d.resend(ctx, p, f)
			continue
		}
		d.answered(ctx, p, answer{err: f}, exchange)
		if f.unanswered && len(parcels) > 1 {
			// No one of them is to blame yet. Each goes alone in its next try.
			*p.result = devices.Cancel(devices.Unanswered(f))
		}
	}
}

// resend sends a parcel alone, after a fault of its request.
func (d *dispatch) resend(ctx context.Context, p *parcel, f *fault) {
	if f.mayHaveActed() && p.object != nil {
		p.stored = false
		d.offloadComposed(p)
	}
	d.send(ctx, []*parcel{p})
}

// mayHaveActed reports whether SQS may have taken a message in spite of the fault.
func (f *fault) mayHaveActed() bool {
	return f.action == actionSend && (f.unanswered || f.doubtful && f.class == passing)
}

// answered settles a parcel by SQS's answer, unless the parcel may pass in a smaller form.
func (d *dispatch) answered(ctx context.Context, p *parcel, a answer, exchange devices.Exchange) {
	f, failed := errors.AsType[*fault](a.err)
	switch {
	case !failed:
		d.passed(p, a, exchange)
	case d.outside == nil && d.mayFitAsPointer(p, f):
		p.refusedSize = p.size()
		d.offloadComposed(p)
		d.resend(ctx, p, f)
	case d.outside == nil && f.class == badMessage && p.dropTrace():
		// The queue may have a size limit of its own, which the message meets without the trace.
		d.resend(ctx, p, f)
	default:
		p.mayHaveArrived = f.mayHaveActed()
		exchange.Status = f.code
		p.message.Record(exchange)
		d.failed(p, f)
	}
}

func (d *dispatch) passed(p *parcel, a answer, exchange devices.Exchange) {
	d.doubtsInRow, d.unansweredInRow = 0, 0
	if p.refusedSize > 0 {
		p.client.refusedSize.learn(p.refusedSize)
	}
	exchange.Status = "200 OK"
	exchange.Reply, _ = json.Marshal(a) // strings always encode
	p.message.Record(exchange)

	var object pointer
	if p.object != nil {
		object = *p.object
	}
	// The names differ from sqs-listen's, so a relay keeps both sets of facts.
	meta := make(devices.Metadata, len(p.message.Meta)+4)
	maps.Copy(meta, p.message.Meta)
	for name, text := range map[string]string{
		"sqs_send_queue_url":  *p.client.url.Load(),
		"sqs_send_message_id": a.MessageID,
		"sqs_send_group_id":   p.groupID,
		"sqs_send_dedup_id":   p.dedupID,
		"sqs_send_s3_key":     object.Key,
	} {
		meta[name] = devices.Text(text)
		if text == "" {
			delete(meta, name)
		}
	}
	p.message.Meta, *p.result = meta, devices.Pass()
}

// failed settles a parcel that was not sent. One that has failed for good gives
// up its place in its group, but what becomes of its key is for the engine to say.
func (d *dispatch) failed(p *parcel, err error) {
	*p.result = d.config.sendResult(p.message, err)
	if p.result.Outcome == devices.Passed {
		return
	}
	// The fault of a chosen queue costs no further call, and says nothing of the other queues.
	if p.result.Doubtful && d.down[p.client] == nil {
		d.doubtsInRow++
	}
	d.doubted = d.doubted || p.result.Doubtful
	d.failedKeys[p.message.Key] = p.message.Key != ""
	for _, t := range p.ties() {
		if t.key != "" || !p.result.Permanent {
			d.stopped[t] = true
		}
	}
}

// holdBack settles a parcel that is not tried. After a doubtful failure it is postponed:
// a cancel would count against SQS, and make the message wait when the engine needs it as evidence.
func (d *dispatch) holdBack(p *parcel) {
	*p.result = devices.Cancel(errHeldBack)
	if d.doubted && !d.failedKeys[p.message.Key] {
		*p.result = devices.Postpone()
	}
	for _, t := range p.ties() {
		d.stopped[t] = true
	}
}
