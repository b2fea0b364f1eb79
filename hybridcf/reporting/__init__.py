"""What each variant has earned, worked out afresh from the stored events, so their order of arrival does not matter."""
