package sqs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
)

// defaultGroup is the FIFO group of messages that have no key.
const defaultGroup = "sluice"

// SendKind returns the sqs-send device.
func SendKind() devices.Kind {
	return devices.DestinationKind("sqs-send", "Sends each message to an Amazon SQS queue.", SendConfig{},
		func(c SendConfig, _ devices.Env) (devices.Processor, error) {
			return &sender{config: c, client: newClient(c.Target)}, nil
		})
}

// SendConfig holds the settings of sqs-send.
type SendConfig struct {
	Target
	GroupID    devices.Template              `yaml:"group_id" doc:"The message group. On a FIFO queue it defaults to the message's key; on a standard queue it names a fair-queue tenant."`
	DedupID    devices.Template              `yaml:"dedup_id" doc:"The deduplication id, on a FIFO queue only. It defaults to the delivery's idempotency key."`
	Delay      time.Duration                 `yaml:"delay" doc:"How long SQS hides each message, up to 15m, on a standard queue only. It defaults to the queue's own delay."`
	Attributes map[string]devices.Expression `yaml:"attributes" doc:"Up to 10 message attributes, each a jq expression. One that gives null is left out."`
}

// Describe implements [devices.Describer].
func (c SendConfig) Describe() string { return "to " + c.name() }

// Validate implements [devices.Validator].
func (c SendConfig) Validate() []devices.Problem {
	p := c.problems()
	if c.fifo() && c.Delay != 0 {
		p.add("delay", "a FIFO queue takes no delay for each message; remove delay, and set DelaySeconds on the queue")
	} else {
		p.checkSeconds("delay", c.Delay, 0, maxDelay)
	}
	if isSet(c.DedupID) && !c.fifo() {
		p.add("dedup_id", "only a FIFO queue takes a dedup_id; remove it, or name a queue that ends in .fifo")
	} else if isSet(c.DedupID) && len(c.DedupID.Literals()) == 1 {
		p.add("dedup_id", "a constant dedup_id makes SQS drop all but one message in five minutes; use a placeholder such as {{ .id }}")
	}
	if isSet(c.GroupID) && len(c.GroupID.Literals()) == 1 && !fitsID(c.GroupID.Literals()[0]) {
		p.add("group_id", "group_id is 1 to %d ASCII characters, with no spaces", maxIDLength)
	}
	if len(c.Attributes) > maxAttributes {
		p.add("attributes", "SQS takes at most %d attributes, and there are %d", maxAttributes, len(c.Attributes))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Attributes)) {
		if err := checkAttributeName(name); err != nil {
			p = append(p, devices.Problem{Key: []string{"attributes", name}, Text: err.Error()})
		}
	}
	return p
}

// isSet counts an empty template as absent, so that ${NAME:-} can leave one out.
func isSet(t devices.Template) bool { return t != nil && t.String() != "" }

type sender struct {
	config SendConfig
	client *client
}

// Close implements [io.Closer].
func (s *sender) Close() error { return s.client.Close() }

// Probe implements [devices.Prober]: it finds the queue.
func (s *sender) Probe(ctx context.Context) error {
	_, err := s.client.visibility(ctx)
	return err
}

// Process implements [devices.Processor].
func (s *sender) Process(ctx context.Context, m *devices.Message) devices.Result {
	o, err := s.compose(ctx, m)
	if devices.IsPermanent(err) {
		return devices.Fail(err)
	} else if err != nil {
		return devices.Cancel(err)
	}

	r, err := s.client.send(ctx, o)
	exchange := devices.Exchange{Request: "SendMessage " + s.config.Queue}
	if f, failed := errors.AsType[*fault](err); failed {
		// A message that was refused before sending had no exchange.
		if exchange.Status = f.code; f.class != badMessage || f.code != "" {
			m.Record(exchange)
		}
		if f.class == badMessage {
			return devices.Fail(devices.Permanent(f))
		}
		return devices.Cancel(f)
	}
	exchange.Status = "200 OK"
	exchange.Reply, _ = json.Marshal(r) // strings always encode
	m.Record(exchange)

	// The names differ from sqs-listen's, so a relay keeps both sets of facts.
	meta := make(devices.Metadata, len(m.Meta)+4)
	maps.Copy(meta, m.Meta)
	for name, text := range map[string]string{
		"sqs_send_queue_url":  *s.client.url.Load(),
		"sqs_send_message_id": r.MessageID,
		"sqs_send_group_id":   o.groupID,
		"sqs_send_dedup_id":   o.dedupID,
	} {
		if meta[name] = devices.Text(text); text == "" {
			delete(meta, name)
		}
	}
	m.Meta = meta
	return devices.Pass()
}

// compose evaluates the settings for one message.
func (s *sender) compose(ctx context.Context, m *devices.Message) (o outgoing, err error) {
	o = outgoing{body: string(m.Body()), delay: s.config.Delay}
	if s.client.fifo {
		o.groupID, o.dedupID = cmp.Or(m.Key, defaultGroup), m.IdempotencyKey
	}
	if o.groupID, err = renderID(ctx, s.config.GroupID, m, o.groupID); err != nil {
		return o, fmt.Errorf("group_id: %w", err)
	}
	if o.dedupID, err = renderID(ctx, s.config.DedupID, m, o.dedupID); err != nil {
		return o, fmt.Errorf("dedup_id: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(s.config.Attributes)) {
		expression := s.config.Attributes[name]
		if expression == nil {
			continue
		}
		value, ok, err := expression.Value(ctx, m)
		if err != nil {
			return o, fmt.Errorf("attribute %s: %w", name, err)
		}
		if !ok {
			continue
		}
		if o.attributes == nil {
			o.attributes = map[string]types.MessageAttributeValue{}
		}
		o.attributes[name] = toAttribute(value)
	}
	return o, nil
}

// renderID returns what t gives, or else fallback, as an id that SQS takes.
func renderID(ctx context.Context, t devices.Template, m *devices.Message, fallback string) (string, error) {
	if !isSet(t) {
		return toID(fallback), nil
	}
	id, err := t.Render(ctx, m, nil)
	if err == nil && id == "" {
		err = devices.Permanent(errors.New("the template gave an empty text, and SQS needs at least one character"))
	}
	return toID(id), err
}
