package sqs

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
)

// defaultGroup is the FIFO group of messages that have no key.
const defaultGroup = "sluice"

// compose evaluates the settings for one message, and makes no call.
func (s *sender) compose(ctx context.Context, p *parcel) (err error) {
	m := p.message
	if p.client, err = s.choose(ctx, m); err != nil {
		return err
	}
	var group string
	if p.client.fifo {
		group = cmp.Or(m.Key, defaultGroup)
		if p.dedupID, err = renderID(ctx, s.config.DedupID, m, m.IdempotencyKey); err != nil {
			return fmt.Errorf("dedup_id: %w", err)
		}
	}
	if p.groupID, err = renderID(ctx, s.config.GroupID, m, group); err != nil {
		return fmt.Errorf("group_id: %w", err)
	}
	if p.attributes, err = s.config.attributesOf(ctx, m); err != nil {
		return err
	}
	if p.delay = s.config.Delay; p.delay != nil && p.client.fifo {
		return devices.Permanent(fmt.Errorf("delay: %s is a FIFO queue, which takes no delay for each message; send to it from a device without delay", p.client.name))
	}

	// With no body yet, size counts the attributes.
	if body := m.Body(); s.config.S3Bucket != "" && len(body) > 0 && p.size()+len(body) > int(s.config.S3Threshold) {
		s.offload(p)
	} else {
		p.body = string(body)
	}
	if err := p.check(); err != nil {
		return &fault{class: badMessage, action: actionSend, queue: p.client.name, text: err.Error()}
	}
	s.config.addTrace(p)
	if p.object == nil && p.client.refusedSize.covers(p.size()) {
		s.offloadComposed(p)
	}
	return nil
}

func (c SendConfig) attributesOf(ctx context.Context, m *devices.Message) (map[string]types.MessageAttributeValue, error) {
	attributes := map[string]types.MessageAttributeValue{}
	for _, name := range c.ForwardMeta {
		if value := m.Meta[name]; value.Data != "" {
			attributes[name] = toAttribute(value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Attributes)) {
		expression := c.Attributes[name]
		if expression == nil {
			continue
		}
		value, ok, err := expression.Value(ctx, m)
		if dataType := c.AttributeTypes[name]; err == nil && ok && dataType != "" {
			value, err = retype(value, dataType)
		}
		if err != nil {
			return nil, fmt.Errorf("attribute %s: %w", name, err)
		}
		if ok {
			attributes[name] = toAttribute(value)
		}
	}
	return attributes, nil
}

// retype gives v one of SQS's types. jq has no bytes, so they come as base64.
func retype(v devices.Value, dataType string) (devices.Value, error) {
	base, label, _ := strings.Cut(dataType, ".")
	switch base {
	case "Binary":
		data, err := base64.StdEncoding.DecodeString(v.Data)
		if err != nil || v.Type != devices.TypeText {
			return v, devices.Permanent(errors.New("a Binary attribute is given as a string of base64; to send a text's bytes, add | @base64"))
		}
		v = devices.Binary(data)
	case "Number":
		v = devices.Number(v.Data)
	default:
		v = devices.Text(v.Data)
	}
	v.Label = label
	return v, nil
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
