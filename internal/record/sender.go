package record

// A Sender is what brought a message into its queue: the ID of a source
// device, or one of the constants below. A queue remembers source ids for each
// sender separately. The values are stored, and the API shows them.
type Sender string

// The senders that are not devices. Their values are not valid as names of devices.
const (
	// Direct is a hand-over from another queue, a bulk copy or move, or a message sent through the API.
	Direct Sender = ""
	// EditedCopy is an operator's edited copy. Its parent is its original.
	EditedCopy Sender = "#copy"
	// Import is a file of exported messages.
	Import Sender = "(import)"
	// RemoteServer is another Sluice server.
	RemoteServer Sender = "(remote)"
	// AlertNotice is the notice of an alert.
	AlertNotice Sender = "(alert)"
)
