package sqs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"
)

const (
	actionList        action = "sqs:ListQueues"
	actionListSources action = "sqs:ListDeadLetterSourceQueues"

	// MaxListed is the most queues in one page.
	MaxListed     = 1000
	defaultListed = 50
	// describedAtOnce bounds a page's calls under way, of which each queue takes one.
	describedAtOnce = 8
)

var queuePrefixPattern = regexp.MustCompile(`^[\w.-]{0,80}$`)

// QueueInfo describes a queue. If its attributes may not be read, it has Error
// in place of Details.
type QueueInfo struct {
	Name string `json:"name"`
	URL  string `json:"url"`
	// Type is "standard" or "fifo".
	Type  string `json:"type"`
	Error string `json:"error,omitempty"`
	*Details
}

// Details are a queue's attributes.
type Details struct {
	ARN   string `json:"arn"`
	Depth Depth  `json:"depth"`
	// Encryption is "none", "sqs" for SQS's own keys, or "kms".
	Encryption string `json:"encryption"`
	KMSKey     string `json:"kms_key,omitempty"`
	// RedrivePolicy is nil if the queue has no dead-letter queue.
	RedrivePolicy *RedrivePolicy `json:"redrive_policy"`
	// DeadLetterSources names the queues whose dead letters come here. Only
	// [Browser.Show] asks for them, and it is nil if SQS would not say.
	DeadLetterSources []string `json:"dead_letter_sources,omitzero"`

	VisibilitySeconds int       `json:"visibility_seconds"`
	DelaySeconds      int       `json:"delay_seconds"`
	RetentionSeconds  int       `json:"retention_seconds"`
	MaxMessageBytes   int       `json:"max_message_bytes"`
	ContentDedup      bool      `json:"content_dedup"`
	CreatedAt         time.Time `json:"created_at,omitzero"`
}

// Depth has SQS's estimates of how many messages a queue holds.
type Depth struct {
	Visible  int `json:"visible"`
	InFlight int `json:"in_flight"`
	Delayed  int `json:"delayed"`
}

// A RedrivePolicy says where a message goes once it has been received too often.
type RedrivePolicy struct {
	Queue       string `json:"queue"`
	ARN         string `json:"arn"`
	MaxReceives int    `json:"max_receives"`
}

// A Listing asks for a page of queues. Each field may be zero.
type Listing struct {
	Prefix, Cursor string
	Limit          int
}

// A QueuePage is the answer to a [Listing]. The last has no cursor.
type QueuePage struct {
	Queues     []QueueInfo `json:"queues"`
	NextCursor string      `json:"next_cursor"`
}

// List describes a page of the queues in the credentials' account. A server
// that cannot page gives them all.
func (b *Browser) List(ctx context.Context, l Listing) (QueuePage, error) {
	if l.Limit < 0 || l.Limit > MaxListed {
		return QueuePage{}, browseErrorf(ErrInvalid, "the limit is 1 to %d queues, not %d", MaxListed, l.Limit)
	}
	if !queuePrefixPattern.MatchString(l.Prefix) {
		return QueuePage{}, browseErrorf(ErrInvalid, "no queue's name can begin with %.100q; a prefix is plain text, without wildcards", l.Prefix)
	}
	var out *sqs.ListQueuesOutput
	err := b.link.client(Target{}).ask(ctx, actionList, func(ctx context.Context, api *sqs.Client, _ *string) (err error) {
		out, err = api.ListQueues(ctx, &sqs.ListQueuesInput{
			QueueNamePrefix: optional(l.Prefix), NextToken: optional(l.Cursor), MaxResults: new(int32(cmp.Or(l.Limit, defaultListed))),
		})
		return err
	})
	if err != nil {
		return QueuePage{}, err
	}
	page := QueuePage{Queues: make([]QueueInfo, len(out.QueueUrls)), NextCursor: aws.ToString(out.NextToken)}
	if page.NextCursor != "" && page.NextCursor == l.Cursor {
		return QueuePage{}, browseErrorf(ErrUnavailable, "the server's list of queues does not advance from one page to the next")
	}
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(describedAtOnce)
	for i, url := range out.QueueUrls {
		calls.Go(func() (err error) {
			q := &page.Queues[i]
			*q, err = b.link.client(Target{Queue: url}).describe(ctx)
			switch {
			case errors.Is(err, ErrNoQueue): // SQS lists a deleted queue for up to a minute
				q.Name = ""
			case errors.Is(err, ErrDenied):
				q.Error = err.Error()
			default:
				return err
			}
			return nil
		})
	}
	if err := calls.Wait(); err != nil {
		return QueuePage{}, err
	}
	page.Queues = slices.DeleteFunc(page.Queues, func(q QueueInfo) bool { return q.Name == "" })
	slices.SortFunc(page.Queues, func(a, b QueueInfo) int { return strings.Compare(a.Name, b.Name) })
	return page, nil
}

// Show describes one queue. It receives no message, since each receive counts
// toward a redrive limit.
func (b *Browser) Show(ctx context.Context, name string) (QueueInfo, error) {
	c, err := b.queue(name)
	if err != nil {
		return QueueInfo{}, err
	}
	q, err := c.describe(ctx)
	if err != nil {
		return QueueInfo{}, err
	}
	// The rest is worth showing without them.
	q.DeadLetterSources, _ = c.deadLetterSources(ctx)
	return q, nil
}

func (c *client) describe(ctx context.Context) (QueueInfo, error) {
	q := QueueInfo{Name: c.name, Type: "standard"}
	if c.fifo {
		q.Type = "fifo"
	}
	err := c.ask(ctx, actionAttributes, func(ctx context.Context, api *sqs.Client, url *string) error {
		out, err := api.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{
			QueueUrl: url, AttributeNames: []types.QueueAttributeName{types.QueueAttributeNameAll},
		})
		if err != nil {
			return err
		}
		if q.Details = toDetails(out.Attributes); q.ARN == "" {
			return errors.New("the reply has no ARN")
		}
		return nil
	})
	q.URL = aws.ToString(c.url.Load())
	return q, err
}

func toDetails(attributes map[string]string) *Details {
	number := func(name string) int {
		// Some servers give times with a fraction. What is absent is zero.
		n, _ := strconv.ParseFloat(attributes[name], 64)
		return int(n)
	}
	d := &Details{
		ARN: attributes["QueueArn"],
		Depth: Depth{
			Visible:  number("ApproximateNumberOfMessages"),
			InFlight: number("ApproximateNumberOfMessagesNotVisible"),
			Delayed:  number("ApproximateNumberOfMessagesDelayed"),
		},
		Encryption:        "none",
		KMSKey:            attributes["KmsMasterKeyId"],
		VisibilitySeconds: number("VisibilityTimeout"),
		DelaySeconds:      number("DelaySeconds"),
		RetentionSeconds:  number("MessageRetentionPeriod"),
		MaxMessageBytes:   number("MaximumMessageSize"),
		ContentDedup:      strings.EqualFold(attributes["ContentBasedDeduplication"], "true"),
	}
	if d.KMSKey != "" {
		d.Encryption = "kms"
	} else if strings.EqualFold(attributes["SqsManagedSseEnabled"], "true") {
		d.Encryption = "sqs"
	}
	if created := number("CreatedTimestamp"); created > 0 {
		d.CreatedAt = time.Unix(int64(created), 0).UTC()
	}
	var policy struct {
		ARN         string      `json:"deadLetterTargetArn"`
		MaxReceives json.Number `json:"maxReceiveCount"` // quoted or not
	}
	if json.Unmarshal([]byte(attributes["RedrivePolicy"]), &policy) == nil && policy.ARN != "" {
		n, _ := strconv.Atoi(policy.MaxReceives.String())
		d.RedrivePolicy = &RedrivePolicy{Queue: nameInARN(policy.ARN), ARN: policy.ARN, MaxReceives: n}
	}
	return d
}

func nameInARN(arn string) string { return arn[strings.LastIndexByte(arn, ':')+1:] }

// deadLetterSources returns the names of up to [MaxListed] queues whose dead letters come to this one.
func (c *client) deadLetterSources(ctx context.Context) (names []string, err error) {
	err = c.ask(ctx, actionListSources, func(ctx context.Context, api *sqs.Client, url *string) error {
		out, err := api.ListDeadLetterSourceQueues(ctx, &sqs.ListDeadLetterSourceQueuesInput{QueueUrl: url})
		if err != nil {
			return err
		}
		names = make([]string, len(out.QueueUrls))
		for i, source := range out.QueueUrls {
			names[i] = Target{Queue: source}.name()
		}
		slices.Sort(names)
		return nil
	})
	return names, err
}
