package localsqs

import "fmt"

// An apiError is an error response, with the code that SQS uses for it.
type apiError struct{ code, text string }

func apiErrorf(code, format string, args ...any) *apiError {
	return &apiError{code, fmt.Sprintf(format, args...)}
}

func invalidf(format string, args ...any) *apiError {
	return apiErrorf("InvalidParameterValue", format, args...)
}

func missing(parameter string) *apiError {
	return apiErrorf("MissingParameter", "The request must contain the parameter %s.", parameter)
}

func noSuchQueue() *apiError {
	return apiErrorf("QueueDoesNotExist", "The specified queue does not exist.")
}

// legacyCode returns the error's code in the older query protocol, which is
// the code that the SDKs report.
func (f *apiError) legacyCode() string {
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
