package localsqs

import "fmt"

// A fault is a refusal, under the code that SQS gives it.
type fault struct{ code, text string }

func faultf(code, format string, args ...any) *fault {
	return &fault{code, fmt.Sprintf(format, args...)}
}

func invalidf(format string, args ...any) *fault {
	return faultf("InvalidParameterValue", format, args...)
}

func missing(parameter string) *fault {
	return faultf("MissingParameter", "The request must contain the parameter %s.", parameter)
}

func noSuchQueue() *fault {
	return faultf("QueueDoesNotExist", "The specified queue does not exist.")
}

// legacyCode returns the fault's name in the older query protocol, which is
// the one that the SDKs report.
func (f *fault) legacyCode() string {
	switch f.code {
	case "QueueDoesNotExist":
		return "AWS.SimpleQueueService.NonExistentQueue"
	case "QueueNameExists":
		return "QueueAlreadyExists"
	case "BatchEntryIdsNotDistinct", "BatchRequestTooLong", "EmptyBatchRequest", "InvalidBatchEntryId",
		"MessageNotInflight", "TooManyEntriesInBatchRequest", "UnsupportedOperation":
		return "AWS.SimpleQueueService." + f.code
	}
	return f.code
}
