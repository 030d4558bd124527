package sqs

import (
	"context"
	"encoding/json"
	"errors"
	"maps"

	"github.com/sluice-engine/sluice/devices"
)

var errHeldBack = errors.New("an earlier message of its key or FIFO group has not been sent")

// A sender is an sqs-send device. Its pool probes and closes for it.
type sender struct {
	*pool
	config SendConfig
}

// A parcel is a message on its way through one call of the sender.
type parcel struct {
	outgoing
	message *devices.Message
	result  *devices.Result
	// client is nil if the message chose no queue.
	client *client
	// object is where the body goes, if SQS gets a pointer.
	object *pointer
	// added names the attributes that carry the trace, and that the user did not ask for.
	added []string
	// err is why the message could not be composed.
	err error
}

// A tie binds messages that must keep their order: a key, or a FIFO queue's group.
type tie struct{ key, queue, group string }

func (p *parcel) ties() (ties []tie) {
	if p.message.Key != "" {
		ties = append(ties, tie{key: p.message.Key})
	}
	if p.client != nil && p.client.fifo {
		ties = append(ties, tie{queue: p.client.name, group: p.groupID})
	}
	return ties
}

// KeepsKeyOrder implements [devices.KeyKeeper].
func (*sender) KeepsKeyOrder() {}

// Process implements [devices.Processor].
func (s *sender) Process(ctx context.Context, m *devices.Message) devices.Result {
	return s.ProcessBatch(ctx, []*devices.Message{m})[0]
}

// ProcessBatch implements [devices.BatchProcessor].
func (s *sender) ProcessBatch(ctx context.Context, messages []*devices.Message) []devices.Result {
	results, parcels := make([]devices.Result, len(messages)), make([]*parcel, len(messages))
	for i, m := range messages {
		parcels[i] = &parcel{message: m, result: &results[i]}
		parcels[i].err = s.compose(ctx, parcels[i])
	}
	d := dispatch{sender: s, stopped: map[tie]bool{}, down: map[*client]error{}}
	for _, wave := range waves(parcels) {
		d.sendWave(ctx, wave)
	}
	return results
}

// waves deals the parcels out so that each comes in a later wave than the
// earlier ones that it is tied to. SQS can refuse one entry of a request and
// take the next, which nothing can undo, so tied messages never share a request.
func waves(parcels []*parcel) (waves [][]*parcel) {
	next := map[tie]int{}
	for _, p := range parcels {
		wave, ties := 0, p.ties()
		for _, t := range ties {
			wave = max(wave, next[t])
		}
		for _, t := range ties {
			next[t] = wave + 1
		}
		if wave == len(waves) {
			waves = append(waves, nil)
		}
		waves[wave] = append(waves[wave], p)
	}
	return waves
}

// A dispatch is what one batch has learned so far.
type dispatch struct {
	*sender
	// stopped has the ties whose later messages must wait.
	stopped map[tie]bool
	// down has the queues at which a whole call failed, which get no more calls.
	down map[*client]error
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
		if err := d.prepare(ctx, p); err != nil {
			d.failed(p, err)
			continue
		}
		l, size := open[p.client], p.size()
		if l == nil || len(l.parcels) == maxBatch || l.bytes+size > maxMessageBytes {
			l = new(load)
			open[p.client], loads = l, append(loads, l)
		}
		l.parcels, l.bytes = append(l.parcels, p), l.bytes+size
	}
	for _, l := range loads {
		d.send(ctx, l.parcels)
	}
}

// prepare says why a parcel cannot go now, or else stores its body if that belongs in S3.
func (d *dispatch) prepare(ctx context.Context, p *parcel) error {
	for _, t := range p.ties() {
		if d.stopped[t] {
			return errHeldBack
		}
	}
	if p.err != nil || p.object == nil || d.outside != nil {
		return p.err
	}
	if err := d.down[p.client]; err != nil {
		return err
	}
	return p.client.putObject(ctx, d.config.S3Access, *p.object, p.message.Body())
}

// send makes one request, for parcels of one queue.
func (d *dispatch) send(ctx context.Context, parcels []*parcel) {
	c, entries := parcels[0].client, make([]outgoing, len(parcels))
	for i, p := range parcels {
		entries[i] = p.outgoing
	}
	var answers []answer
	err := d.down[c]
	if err == nil {
		answers, err = c.send(ctx, entries)
	}
	if hasClass(err, badMessage) && len(parcels) > 1 {
		// One entry can spoil a whole request. Sent alone, it fails alone.
		for i := range parcels {
			d.send(ctx, parcels[i:i+1])
		}
		return
	}
	if !hasClass(err, badMessage) {
		d.down[c] = err
	}
	exchange := devices.Exchange{Request: "SendMessage " + c.name}
	if len(parcels) > 1 {
		exchange.Request = "SendMessageBatch " + c.name
	}
	for i, p := range parcels {
		a := answer{err: err}
		if err == nil {
			a = answers[i]
		}
		if hasClass(a.err, badMessage) && d.outside == nil && p.dropTrace() {
			// The queue may have a size limit of its own, which the message meets without the trace.
			d.send(ctx, parcels[i:i+1])
			continue
		}
		d.answered(p, a, exchange)
	}
}

func (d *dispatch) answered(p *parcel, a answer, exchange devices.Exchange) {
	if f, failed := errors.AsType[*fault](a.err); failed {
		exchange.Status = f.code
		p.message.Record(exchange)
		d.failed(p, f)
		return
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
		if meta[name] = devices.Text(text); text == "" {
			delete(meta, name)
		}
	}
	p.message.Meta, *p.result = meta, devices.Pass()
}

// failed settles a parcel that was not sent. One that has failed for good gives
// up its place in its group, but what becomes of its key is for the engine to say.
func (d *dispatch) failed(p *parcel, err error) {
	if *p.result = d.config.result(p.message, err); p.result.Outcome == devices.Passed {
		return
	}
	for _, t := range p.ties() {
		if t.key != "" || !p.result.Permanent {
			d.stopped[t] = true
		}
	}
}
