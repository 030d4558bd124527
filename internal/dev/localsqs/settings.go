package localsqs

import (
	"encoding/json"
	"maps"
	"strconv"
	"strings"
	"time"
)

// The queue attributes that have an effect.
const (
	visibilityTimeout = "VisibilityTimeout"
	delaySeconds      = "DelaySeconds"
	maximumSize       = "MaximumMessageSize"
	retentionPeriod   = "MessageRetentionPeriod"
	receiveWait       = "ReceiveMessageWaitTimeSeconds"
	redrivePolicy     = "RedrivePolicy"
	fifoQueue         = "FifoQueue"
	contentDedup      = "ContentBasedDeduplication"
	dedupScope        = "DeduplicationScope"
)

const (
	maxVisibilitySeconds = 12 * 60 * 60
	maxDelaySeconds      = 15 * 60
	maxWaitSeconds       = 20
	daySeconds           = 24 * 60 * 60
)

// settings are a queue's validated attributes.
type settings struct {
	values  map[string]string
	redrive redrive
}

// redrive says where a message goes once it has been received too often. It
// is zero if the queue has no such policy.
type redrive struct {
	target      string // an ARN
	maxReceives int
}

func defaultSettings(fifo bool) settings {
	values := map[string]string{
		visibilityTimeout: "30",
		delaySeconds:      "0",
		maximumSize:       strconv.Itoa(maxMessageBytes),
		retentionPeriod:   strconv.Itoa(4 * daySeconds),
		receiveWait:       "0",
	}
	if fifo {
		values[fifoQueue] = "true"
		values[contentDedup] = "false"
		values[dedupScope] = "queue"
	}
	return settings{values: values}
}

func (s settings) fifo() bool { return s.values[fifoQueue] == "true" }

func (s settings) number(name string) int {
	n, _ := strconv.Atoi(s.values[name]) // checked when it was set
	return n
}

func (s settings) seconds(name string) time.Duration {
	return time.Duration(s.number(name)) * time.Second
}

// with returns s with the changes made, and leaves s itself as it is.
func (s settings) with(changes map[string]string) (settings, *apiError) {
	s.values = maps.Clone(s.values)
	for name, value := range changes {
		known, valid := s.checkAttribute(name, value)
		if !known {
			return s, apiErrorf("InvalidAttributeName", "This type of queue has no attribute %s.", name)
		}
		if name == redrivePolicy {
			s.redrive, valid = parseRedrive(value)
		}
		if !valid {
			return s, apiErrorf("InvalidAttributeValue", "%q is not a valid %s.", value, name)
		}
		s.values[name] = value
		if value == "" {
			delete(s.values, name)
		}
	}
	return s, nil
}

// checkAttribute reports whether this type of queue has the attribute, and whether value is valid for it.
func (s settings) checkAttribute(name, value string) (known, valid bool) {
	within := func(low, high int) bool {
		n, err := strconv.Atoi(value)
		return err == nil && low <= n && n <= high
	}
	switch name {
	case visibilityTimeout:
		return true, within(0, maxVisibilitySeconds)
	case delaySeconds:
		return true, within(0, maxDelaySeconds)
	case maximumSize:
		return true, within(1024, maxMessageBytes)
	case retentionPeriod:
		return true, within(60, 14*daySeconds)
	case receiveWait:
		return true, within(0, maxWaitSeconds)
	case fifoQueue:
		return true, value == strconv.FormatBool(s.fifo())
	case contentDedup:
		return s.fifo(), value == "true" || value == "false"
	case dedupScope:
		return s.fifo(), value == "queue" || value == "messageGroup"
	case "FifoThroughputLimit":
		return s.fifo(), value == "perQueue" || value == "perMessageGroupId"
	case redrivePolicy, "RedriveAllowPolicy", "Policy", "KmsMasterKeyId", "KmsDataKeyReusePeriodSeconds", "SqsManagedSseEnabled":
		return true, true
	}
	return false, false
}

func parseRedrive(policy string) (redrive, bool) {
	if policy == "" {
		return redrive{}, true
	}
	var p struct {
		Target      string      `json:"deadLetterTargetArn"`
		MaxReceives json.Number `json:"maxReceiveCount"` // quoted or not
	}
	if json.Unmarshal([]byte(policy), &p) != nil {
		return redrive{}, false
	}
	n, err := strconv.Atoi(p.MaxReceives.String())
	valid := err == nil && 1 <= n && n <= 1000 && strings.HasPrefix(p.Target, arnPrefix)
	return redrive{target: p.Target, maxReceives: n}, valid
}
