package numfmt

const (
	isoDate    = "yyyy-mm-dd"
	isoMinutes = "hh:mm"
	isoSeconds = "hh:mm:ss"
)

// Code returns the code of the format with an id. defined is the workbook's own code for the id, or "".
func Code(id int, defined string) string {
	// Excel shows these two in the reader's order of day and month, whatever the workbook defines.
	const shortDate, shortDateAndTime = 14, 22
	switch {
	case id == shortDate:
		return isoDate
	case id == shortDateAndTime:
		return isoDate + " " + isoMinutes
	case defined != "":
		return defined
	}
	return builtIn(id)
}

// builtIn returns the code of a format that a workbook may use without defining it.
// The currency formats have no symbol, because that comes from the reader's settings.
// The ids from 27 to 36 and above 49 belong to East Asian languages and Thai.
func builtIn(id int) string {
	switch id {
	case 1, 59:
		return "0"
	case 2, 60:
		return "0.00"
	case 3, 61:
		return "#,##0"
	case 4, 62:
		return "#,##0.00"
	case 5, 6, 37, 38, 41, 42:
		return "#,##0;(#,##0)"
	case 7, 8, 39, 40, 43, 44:
		return "#,##0.00;(#,##0.00)"
	case 9, 67:
		return "0%"
	case 10, 68:
		return "0.00%"
	case 11:
		return "0.00E+00"
	case 48:
		return "##0.0E+0"
	case 15:
		return "d-mmm-yy"
	case 16:
		return "d-mmm"
	case 17:
		return "mmm-yy"
	case 18:
		return "h:mm AM/PM"
	case 19:
		return "h:mm:ss AM/PM"
	case 20, 32, 75:
		return "h:mm"
	case 21, 33, 76:
		return "h:mm:ss"
	case 45, 78:
		return "mm:ss"
	case 46, 79:
		return "[h]:mm:ss"
	case 47, 80:
		return "mm:ss.0"
	case 27, 28, 29, 30, 31, 36, 50, 51, 54, 57, 58, 71, 72, 73, 74, 81:
		return isoDate
	case 77:
		return isoDate + " " + isoMinutes
	case 34, 35, 52, 53, 55, 56:
		// These are times in some languages and dates in others.
		return "[<1]" + isoSeconds + ";" + isoDate
	}
	return "General"
}
