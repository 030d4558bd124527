package sqs

import (
	"context"

	"github.com/sluice-engine/sluice/devices"
)

// A sender is an sqs-send device. The embedded pool provides Probe and Close.
type sender struct {
	*clientPool
	config SendConfig
	spares spareObjects
}

// An item is the state of one message during one call of ProcessBatch.
type item struct {
	outgoing
	message *devices.Message
	// content is the body to send, inline or through S3.
	content []byte
	result  *devices.Result
	// client is nil if the queue's template failed for this message.
	client *client
	// object is where the body is stored, if SQS gets a pointer.
	object *pointer
	// objectName is the end of the object's key. fingerprint identifies the
	// delivery and the body. stored is true once S3 has the object.
	objectName, fingerprint string
	stored                  bool
	// refusedSize is the size at which SQS refused the message, if that is why it
	// is now a pointer.
	refusedSize int
	// mayHaveArrived is true if the send failed, but SQS may have accepted the
	// message.
	mayHaveArrived bool
	// traceAttributes names the attributes that addTrace traceAttributes.
	traceAttributes []string
	// err is why the message could not be composed.
	err error
}

// An orderScope is a set of messages that must keep their order: those of one
// key, or those of one FIFO group.
type orderScope struct{ key, queue, group string }

func (it *item) scopes() (scopes []orderScope) {
	if it.message.Key != "" {
		scopes = append(scopes, orderScope{key: it.message.Key})
	}
	if it.client != nil && it.client.fifo {
		scopes = append(scopes, orderScope{queue: it.client.name, group: it.groupID})
	}
	return scopes
}

// KeepsKeyOrder implements [devices.KeyKeeper].
func (*sender) KeepsKeyOrder() {}

// Process implements [devices.Processor].
func (s *sender) Process(ctx context.Context, m *devices.Message) devices.Result {
	return s.ProcessBatch(ctx, []*devices.Message{m})[0]
}

// ProcessBatch implements [devices.BatchProcessor].
func (s *sender) ProcessBatch(ctx context.Context, messages []*devices.Message) []devices.Result {
	results := make([]devices.Result, len(messages))
	items := make([]*item, len(messages))
	for i, m := range messages {
		items[i] = &item{message: m, result: &results[i]}
		items[i].err = s.compose(ctx, items[i])
	}
	d := dispatch{sender: s, stopped: map[orderScope]bool{}, failedKeys: map[string]bool{}, down: map[*client]error{}}
	for _, round := range splitIntoRounds(items) {
		d.sendRound(ctx, round)
	}
	for _, it := range items {
		if it.object != nil && !it.mayHaveArrived && it.result.Outcome != devices.Passed {
			s.spares.put(it.fingerprint, it.objectName)
		}
	}
	return results
}

// splitIntoRounds puts each item in a later round than all earlier items with
// which it shares an [orderScope]. Such items must never share a request: SQS
// can refuse one entry and accept the next, and that cannot be undone.
func splitIntoRounds(items []*item) (rounds [][]*item) {
	next := map[orderScope]int{}
	for _, it := range items {
		round := 0
		scopes := it.scopes()
		for _, scope := range scopes {
			round = max(round, next[scope])
		}
		for _, scope := range scopes {
			next[scope] = round + 1
		}
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], it)
	}
	return rounds
}
