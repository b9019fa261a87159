def shout_app_id(message):
    message.event["app_id"] = message.event["app_id"].upper()
    return message
