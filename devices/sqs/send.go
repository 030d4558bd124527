package sqs

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/urltext"
)

// maxPrefixLength leaves room in an object's key for the 64 digits that follow the prefix.
const maxPrefixLength = maxKeyLength - 64

var dataTypePattern = regexp.MustCompile(`^(String|Number|Binary)(\.[!-~]{1,249})?$`)

// SendKind returns the sqs-send device.
func SendKind() devices.Kind {
	return devices.DestinationKind("sqs-send", "Sends each message to an Amazon SQS queue.", SendConfig{S3Threshold: maxMessageBytes},
		func(c SendConfig, _ devices.Env) (devices.Processor, error) {
			return &sender{config: c, clientPool: newClientPool(c.TargetTemplate)}, nil
		})
}

// SendConfig holds the settings of sqs-send.
type SendConfig struct {
	TargetTemplate
	GroupID        devices.Template              `yaml:"group_id" doc:"The message group. On a FIFO queue it defaults to the message's key, or sluice; on a standard queue it names a fair-queue tenant. An id that SQS would refuse is replaced by its SHA-256."`
	DedupID        devices.Template              `yaml:"dedup_id" doc:"The deduplication id, on a FIFO queue only; it must not be constant. The default is the idempotency key, so SQS drops a repeat within five minutes. An id that SQS would refuse is replaced by its SHA-256."`
	Delay          *time.Duration                `yaml:"delay" doc:"How long SQS hides each message, from 0s to 15m, on a standard queue only. It defaults to the queue's own delay. A message for a FIFO queue fails if this is set."`
	Attributes     map[string]devices.Expression `yaml:"attributes" doc:"Message attributes, each a jq expression. One that gives null is left out. With forward_meta there may be 10, or 9 with s3_bucket."`
	AttributeTypes map[string]string             `yaml:"attribute_types" doc:"The types of attributes: String, Number or Binary, with a label if wanted, as in Binary.png. By default a number is a Number, and anything else a String. Give a Binary value as base64."`
	ForwardMeta    []string                      `yaml:"forward_meta" doc:"Metadata to send as attributes, with its types and labels. What a message lacks is left out. A valid AWSTraceHeader is always sent, as a system attribute."`
	ErrorOption
	S3Bucket    string       `yaml:"s3_bucket" doc:"The bucket for the bodies of large messages. SQS then gets a pointer in the extended client's format."`
	S3Prefix    string       `yaml:"s3_prefix" doc:"The start of each object's key, such as orders/. 64 random hex digits follow it."`
	S3Threshold devices.Size `yaml:"s3_threshold" doc:"The size, with attributes, above which a body goes to s3_bucket; binary bodies must be above it. If the queue refuses a smaller message as too large, messages of that size go to S3 for the next 5 minutes."`
	S3Access
}

// Describe implements [devices.Describer].
func (c SendConfig) Describe() string { return "to " + c.name() }

// Validate implements [devices.Validator].
func (c SendConfig) Validate() []devices.Problem {
	p := c.problems()
	if c.Delay != nil && c.alwaysFIFO() {
		p.add("delay", "a FIFO queue takes no delay for each message; remove delay, and set DelaySeconds on the queue")
	} else if c.Delay != nil {
		p.checkSeconds("delay", *c.Delay, 0, maxDelay)
	}
	if isSet(c.DedupID) && c.neverFIFO() {
		p.add("dedup_id", "only a FIFO queue takes a dedup_id; remove it, or name a queue that ends in .fifo")
	} else if isSet(c.DedupID) && len(c.DedupID.Literals()) == 1 {
		p.add("dedup_id", "a constant dedup_id makes SQS drop all but one message in five minutes; use a placeholder such as {{ .id }}")
	}
	if isSet(c.GroupID) && len(c.GroupID.Literals()) == 1 && !isValidID(c.GroupID.Literals()[0]) {
		p.add("group_id", "group_id is 1 to %d ASCII characters, with no spaces", maxIDLength)
	}
	return slices.Concat(p, c.attributeProblems(), c.s3Problems())
}

func (c SendConfig) attributeProblems() problems {
	var p problems
	seen := map[string]bool{}
	check := func(name string, key ...string) {
		err := checkAttributeName(name)
		switch {
		case err != nil:
			p = append(p, devices.Problem{Key: key, Text: fmt.Sprintf("%q: %v", name, err)})
		case seen[name]:
			p = append(p, devices.Problem{Key: key, Text: name + " is sent twice; name it once, in attributes or in forward_meta"})
		case c.S3Bucket != "" && (name == sizeAttribute || name == legacySizeName):
			p = append(p, devices.Problem{Key: key, Text: name + " marks a pointer to s3_bucket; choose another name"})
		}
		seen[name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(c.Attributes)) {
		check(name, "attributes", name)
	}
	for _, name := range c.ForwardMeta {
		check(name, "forward_meta")
	}
	switch {
	case len(seen) > maxAttributes && len(c.ForwardMeta) == 0:
		p.add("attributes", "SQS takes at most %d attributes, and there are %d", maxAttributes, len(seen))
	case len(seen) > maxAttributes:
		p.add("forward_meta", "SQS takes at most %d attributes, and with these there are %d", maxAttributes, len(seen))
	case len(seen) == maxAttributes && c.S3Bucket != "":
		p.add("s3_bucket", "a pointer to S3 needs one of SQS's %d attributes, and all are taken; send one fewer", maxAttributes)
	}
	for _, name := range slices.Sorted(maps.Keys(c.AttributeTypes)) {
		key := []string{"attribute_types", name}
		if _, ok := c.Attributes[name]; !ok {
			p = append(p, devices.Problem{Key: key, Text: "attributes has no such name; add it there, or remove it here"})
		} else if !dataTypePattern.MatchString(c.AttributeTypes[name]) {
			p = append(p, devices.Problem{Key: key, Text: "a type is String, Number or Binary, and may end in a dot and a label, as in Binary.png"})
		}
	}
	return p
}

func (c SendConfig) s3Problems() problems {
	var p problems
	if c.S3Bucket != "" {
		p.checkS3(c.S3Access, "s3_bucket", c.S3Bucket)
	}
	if c.S3Threshold > maxMessageBytes {
		p.add("s3_threshold", "s3_threshold is at most 1MB, which is all that SQS takes")
	}
	if len(c.S3Prefix) > maxPrefixLength || checkText(c.S3Prefix) != nil || urltext.HasParentSegment(c.S3Prefix) {
		p.add("s3_prefix", "s3_prefix is at most %d bytes, with no control characters and no .. between slashes", maxPrefixLength)
	}
	if c.S3Bucket == "" && (c.S3Prefix != "" || c.S3Threshold < maxMessageBytes) {
		p.add("s3_bucket", "s3_prefix and s3_threshold need an s3_bucket; add it, or remove them")
	}
	return p
}

// isSet treats an empty template as absent, so that ${NAME:-} can leave a
// setting out.
func isSet(t devices.Template) bool { return t != nil && t.String() != "" }
