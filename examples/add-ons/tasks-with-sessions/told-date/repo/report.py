def heading(day):
    return f"Report of {day:%m/%d/%Y}"
