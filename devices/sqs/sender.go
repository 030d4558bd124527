package sqs

import (
	"context"

	"github.com/sluice-engine/sluice/devices"
)

// A sender is an sqs-send device. Its pool probes and closes for it.
type sender struct {
	*pool
	config SendConfig
	spares spareObjects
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
	// objectName ends the object's key, and fingerprint names the delivery and the body. stored says that S3 has it.
	objectName, fingerprint string
	stored                  bool
	// refusedSize is the size at which SQS refused the message, if it has become a pointer for that.
	refusedSize int
	// mayHaveArrived is set once a request with the message was neither refused nor kept from SQS.
	mayHaveArrived bool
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
	d := dispatch{sender: s, stopped: map[tie]bool{}, failedKeys: map[string]bool{}, down: map[*client]error{}}
	for _, wave := range waves(parcels) {
		d.sendWave(ctx, wave)
	}
	for _, p := range parcels {
		if p.object != nil && !p.mayHaveArrived && p.result.Outcome != devices.Passed {
			s.spares.put(p.fingerprint, p.objectName)
		}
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
